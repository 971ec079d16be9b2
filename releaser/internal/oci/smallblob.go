package oci

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/url"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// putSmallBlob sends a blob that is missing in the request that completes its upload, as Helm and
// containerd do. The library takes one request more, and most of a release's blobs are small.
func putSmallBlob(ctx context.Context, session http.RoundTripper, repo name.Repository, layer v1.Layer, digest v1.Hash) error {
	if found, err := head(ctx, session, repo, "blobs/"+digest.String()); found != nil || err != nil {
		return err
	}
	opened, err := send(ctx, session, http.MethodPost, address(repo, "blobs/uploads/"), http.StatusAccepted)
	if err != nil {
		return err
	}
	upload, err := url.Parse(opened.location)
	if err != nil || upload.Host != repo.RegistryStr() { // the library decides whether another host may have it
		return remote.WriteLayer(repo, layer, options(session, remote.WithContext(ctx))...)
	}
	query := upload.Query()
	query.Set("digest", digest.String())
	upload.RawQuery = query.Encode()

	content, err := layer.Compressed()
	if err != nil {
		return err
	}
	defer content.Close()
	data, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	return putBytes(ctx, session, upload.String(), "application/octet-stream", data, http.StatusCreated)
}

// putBytes fails unless the status is one of those expected.
func putBytes(ctx context.Context, session http.RoundTripper, url, contentType string, data []byte, expected ...int) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, url, bytes.NewReader(data))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", contentType)
	response, err := (&http.Client{Transport: session}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return transport.CheckError(response, expected...)
}
