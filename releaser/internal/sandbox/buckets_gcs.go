package sandbox

import (
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"strings"
)

// A gcsObject is an object's metadata in the JSON API, or an entry of its ACL.
type gcsObject struct {
	Name         string `json:"name,omitempty"`
	ContentType  string `json:"contentType,omitempty"`
	CacheControl string `json:"cacheControl,omitempty"`
	Generation   int64  `json:"generation,string,omitempty"`
	CRC32C       []byte `json:"crc32c,omitempty"`
	Entity       string `json:"entity,omitempty"`
}

// parseGCS reads the JSON API, and the XML API's download.
func parseGCS(r *http.Request) objectRequest {
	query := r.URL.Query()
	req := objectRequest{verb: strings.ToLower(r.Method), ifVersion: query.Get("ifGenerationMatch"), deleteToReplace: true}
	if req.ifVersion == "0" {
		req.ifVersion, req.ifAbsent = "", true
	}
	_, rest, isJSON := strings.Cut(r.URL.Path, "/storage/v1/b/")
	if !isJSON {
		req.bucket, req.key, _ = strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		return req
	}
	req.bucket, rest, _ = strings.Cut(rest, "/o")
	req.key = strings.TrimPrefix(rest, "/")
	switch {
	case r.Method == http.MethodPost:
		meta, data, err := readGCSUpload(r)
		req.verb, req.key, req.broken = "put", meta.Name, err != nil
		req.object = Object{Data: string(data), ContentType: meta.ContentType, CacheControl: meta.CacheControl, Public: query.Get("predefinedAcl") == "publicRead"}
	case req.key == "":
		req.verb, req.key, req.after = "list", query.Get("prefix"), query.Get("pageToken")
	case strings.HasSuffix(req.key, "/acl"):
		req.verb, req.key = "acl", strings.TrimSuffix(req.key, "/acl")
	}
	return req
}

func readGCSUpload(r *http.Request) (meta gcsObject, data []byte, err error) {
	_, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type")) // without a boundary, there is no part
	parts := multipart.NewReader(r.Body, params["boundary"])
	part, err := parts.NextPart()
	if err == nil {
		err = json.NewDecoder(part).Decode(&meta)
	}
	if err == nil {
		part, err = parts.NextPart()
	}
	if err == nil {
		data, err = io.ReadAll(part)
	}
	return meta, data, err
}

func sendGCS(w http.ResponseWriter, req objectRequest, reply objectReply) {
	type failure struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
	}
	var body struct {
		gcsObject
		Error *failure    `json:"error,omitempty"`
		Items []gcsObject `json:"items,omitempty"`
		Next  string      `json:"nextPageToken,omitempty"`
	}
	switch {
	case reply.code != "":
		body.Error = &failure{reply.status, http.StatusText(reply.status)}
	case req.verb == "get":
		sendObject(w, reply.object)
		return
	case req.verb == "acl" && reply.object.Public:
		body.Items = []gcsObject{{Entity: "allUsers"}}
	case req.verb == "put":
		body.Name, body.Generation = req.key, reply.object.generation
		body.CRC32C = binary.BigEndian.AppendUint32(nil, crc32.Checksum([]byte(reply.object.Data), crc32.MakeTable(crc32.Castagnoli)))
	}
	for _, key := range reply.keys {
		body.Items = append(body.Items, gcsObject{Name: key})
	}
	body.Next = reply.next
	w.WriteHeader(reply.status)
	_ = json.NewEncoder(w).Encode(body)
}
