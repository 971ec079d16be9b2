// Package bucket says what Slipway needs of a folder in an object store. It links
// no driver: package cloud has those, and only cmd/slipway imports that.
package bucket

import (
	"context"
	"errors"
	"path"
)

var (
	// ErrChanged says that a conditional write found another version than the one that was read.
	ErrChanged = errors.New("changed since it was read")
	// ErrDenied says that the credentials, or the lack of them, do not allow a request.
	ErrDenied = errors.New("access is denied")
)

// An Object is a file as it was read. The zero Object stands for one that is absent.
type Object struct {
	Data []byte
	// Version is an ETag or a generation.
	Version string
}

// A Store is a folder of a bucket. Names are slash-separated paths below it.
// It is safe for concurrent use, and repeats no request: passing errors are marked as such.
type Store interface {
	// Read returns the zero Object if there is none of that name.
	Read(ctx context.Context, name string, limit int64) (Object, error)
	// List returns the names of the objects that are directly in a folder.
	List(ctx context.Context, folder string) ([]string, error)
	// Write replaces that version of an object, or with an empty version creates it. Otherwise it fails with [ErrChanged].
	Write(ctx context.Context, name string, data []byte, version string) error
	// Remove deletes that version of an object.
	Remove(ctx context.Context, name, version string) error
	// Check proves that a folder can be listed and written, with removes also that objects
	// can be deleted there, and that the server honours conditions. It leaves nothing behind.
	Check(ctx context.Context, folder string, removes bool) error
}

// An Opener returns the store at a bucket's URL, and makes no request. Served
// is the web address at which users read that folder. It may be empty.
type Opener func(address, served string) Store

// IsImmutable reports whether a file belongs to one published version: a chart's archive, or its provenance.
func IsImmutable(name string) bool { return path.Ext(name) == ".tgz" || path.Ext(name) == ".prov" }

// CacheControl returns how long a file may be cached. A withdrawal must reach readers soon.
func CacheControl(name string) string {
	if IsImmutable(name) {
		return "max-age=31536000, immutable"
	}
	return "max-age=60, must-revalidate"
}

// ContentType goes by the name alone, so that it is the same on every machine.
func ContentType(name string) string {
	switch path.Ext(name) {
	case ".tgz":
		return "application/gzip"
	case ".json":
		return "application/json"
	case ".yaml":
		return "text/yaml; charset=utf-8"
	case ".txt", ".sh", ".prov", "": // an install script may have no ending
		return "text/plain; charset=utf-8"
	}
	return "application/octet-stream"
}
