package config

import (
	"errors"
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

// A BucketURL is a folder of an S3 or Google Cloud Storage bucket.
type BucketURL struct {
	Scheme string // s3 or gs
	Name   string
	// Folder has no slash at either end. It is empty for the bucket's root.
	Folder string
	// Options are those of gocloud.dev's driver, such as region and endpoint.
	Options url.Values
}

var bucketName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]*$`)

// ParseBucketURL reads s3://name/folder?options, or the same with gs://. Its errors
// never repeat the address, which may hold a password.
func ParseBucketURL(address string) (BucketURL, error) {
	const example = "\nWrite one such as s3://acme-charts/stable?region=eu-west-1, or gs://acme-charts/stable."
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "s3" && u.Scheme != "gs" || u.Fragment != "" {
		return BucketURL{}, errors.New("this is not the URL of a bucket" + example)
	}
	options, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return BucketURL{}, errors.New("the options after ? cannot be read" + example)
	}
	endpoint, err := url.Parse(options.Get("endpoint"))
	switch {
	case u.User != nil || err == nil && endpoint.User != nil:
		return BucketURL{}, errors.New("credentials do not belong in this file\nRemove them. The cloud's own environment variables and files are read.")
	case !bucketName.MatchString(u.Host):
		return BucketURL{}, errors.New("this does not start with a bucket's name\nA server of your own goes into an option, as in s3://acme-charts?endpoint=https://s3.acme.example.")
	case options.Has("endpoint") && (err != nil || endpoint.Host == "" || endpoint.Scheme != "https" && endpoint.Scheme != "http"):
		return BucketURL{}, errors.New("the endpoint is not a web address\nWrite one such as endpoint=https://s3.acme.example.")
	case options.Has("key"):
		return BucketURL{}, errors.New("the option key names one object, and a folder is needed\nRemove it.")
	}
	folder := strings.Trim(strings.Trim(u.Path, "/")+"/"+strings.Trim(options.Get("prefix"), "/"), "/")
	if folder == "." || folder != "" && !fs.ValidPath(folder) || strings.Contains(folder, "{{") {
		return BucketURL{}, errors.New("the folder must be a plain path, with no empty part, dots or template\nFor a folder for each channel, set charts.index.path.")
	}
	options.Del("prefix")
	return BucketURL{Scheme: u.Scheme, Name: u.Host, Folder: folder, Options: options}, nil
}

// String leaves the options out.
func (b BucketURL) String() string { return b.Scheme + "://" + path.Join(b.Name, b.Folder) }

// Buckets returns the URLs of the buckets that releases are written to, as they are configured.
func (c *Config) Buckets() []string {
	all := []string{c.Pages.Bucket}
	if c.Charts.Index != nil {
		all = append(all, c.Charts.Index.Bucket)
	}
	return slices.Compact(slices.DeleteFunc(all, func(address string) bool { return address == "" }))
}

// bucket checks the bucket of a section, which takes the place of its repository and branch.
func (c *checker) bucket(section, address, repository, branch string) {
	if _, err := ParseBucketURL(address); err != nil {
		c.reject(section+".bucket", "%w", err)
	}
	c.without(section, map[string]bool{"github": repository != "", "branch": branch != ""},
		"the bucket takes the place of a branch\nRemove this, or the bucket.")
}
