package sandbox

import (
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"strings"
)

func parseS3(r *http.Request) objectRequest {
	query := r.URL.Query()
	req := objectRequest{verb: strings.ToLower(r.Method), ifVersion: r.Header.Get("If-Match"), ifAbsent: r.Header.Get("If-None-Match") == "*"}
	req.key = strings.TrimPrefix(r.URL.Path, "/")
	if name, _, inHost := strings.Cut(strings.TrimPrefix(r.Header.Get(originHeader), "https://"), ".s3."); inHost {
		req.bucket = name
	} else {
		req.bucket, req.key, _ = strings.Cut(req.key, "/")
	}
	switch {
	case query.Has("acl"):
		req.verb = "acl"
	case query.Has("list-type"):
		req.verb, req.key, req.after = "list", query.Get("prefix"), query.Get("continuation-token")
	case req.verb == "put":
		var body io.Reader = r.Body
		if strings.Contains(r.Header.Get("Content-Encoding"), "aws-chunked") {
			body = httputil.NewChunkedReader(body)
		}
		data, err := io.ReadAll(body)
		req.broken = err != nil
		req.object = Object{Data: string(data), ContentType: r.Header.Get("Content-Type"), CacheControl: r.Header.Get("Cache-Control"),
			Public: r.Header.Get("X-Amz-Acl") == "public-read"}
	}
	return req
}

func sendS3(w http.ResponseWriter, req objectRequest, reply objectReply) {
	switch {
	case reply.code != "":
		w.WriteHeader(reply.status)
		fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", reply.code, http.StatusText(reply.status))
	case req.verb == "get":
		sendObject(w, reply.object)
	case req.verb == "acl":
		grant := ""
		if reply.object.Public {
			grant = "<Grant><Grantee><URI>http://acs.amazonaws.com/groups/global/AllUsers</URI></Grantee><Permission>READ</Permission></Grant>"
		}
		fmt.Fprintf(w, "<AccessControlPolicy><AccessControlList>%s</AccessControlList></AccessControlPolicy>", grant)
	case req.verb == "list":
		fmt.Fprintf(w, "<ListBucketResult><IsTruncated>%t</IsTruncated>", reply.next != "")
		if reply.next != "" {
			fmt.Fprintf(w, "<NextContinuationToken>%s</NextContinuationToken>", xmlText(reply.next))
		}
		for _, key := range reply.keys {
			fmt.Fprintf(w, "<Contents><Key>%s</Key><Size>1</Size><LastModified>2020-01-01T00:00:00Z</LastModified></Contents>", xmlText(key))
		}
		fmt.Fprint(w, "</ListBucketResult>")
	default:
		w.Header().Set("ETag", reply.object.etag())
		w.WriteHeader(reply.status)
	}
}

func xmlText(text string) string {
	var escaped strings.Builder
	_ = xml.EscapeText(&escaped, []byte(text)) // a Builder takes all
	return escaped.String()
}
