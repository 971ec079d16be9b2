package config

import (
	"errors"
	"strings"
	"testing"

	"github.com/slipway/slipway/releaser/internal/fault"
)

func TestWhereTheIndexGoesBesideABucket(t *testing.T) {
	for _, c := range []struct {
		pages, index string
		want         Index
		buckets      []string
	}{
		{"{url: https://a.example}", "{bucket: gs://b/edge}", Index{Path: ".", Bucket: "gs://b/edge"}, []string{"gs://b/edge"}},
		{"{bucket: s3://a, url: https://a.example}", "{}", Index{Path: "charts", Bucket: "s3://a", URL: "https://a.example"}, []string{"s3://a"}},
		{"{bucket: s3://a, url: https://a.example}", "{bucket: gs://b, path: c}", Index{Path: "c", Bucket: "gs://b"}, []string{"s3://a", "gs://b"}},
		{"{bucket: s3://a, url: https://a.example}", "{branch: helm}", Index{Path: "charts", GitHub: "acme/origin", Branch: "helm"}, []string{"s3://a"}},
	} {
		cfg := mustParse(t, "project: tern\npages: "+c.pages+"\ncharts: {index: "+c.index+"}")
		equal(t, *cfg.Charts.Index, c.want)
		equal(t, cfg.Buckets(), c.buckets)
	}
	equal(t, len(mustParse(t, "project: tern").Buckets()), 0)
}

func TestBucketURLs(t *testing.T) {
	for address, want := range map[string]string{
		"s3://acme":                        "s3://acme ",
		"gs://helm.acme.io/edge/":          "gs://helm.acme.io/edge ",
		"s3://acme/a?prefix=b/&region=eu1": "s3://acme/a/b region=eu1",
		"s3://acme?prefix=b/":              "s3://acme/b ",
	} {
		got, err := ParseBucketURL(address)
		equal(t, err, nil)
		equal(t, got.String()+" "+got.Options.Encode(), want)
	}
	for text, want := range map[string]string{
		`pages: {bucket: acme}`:                                    "not the URL of a bucket",
		`pages: {bucket: "azblob://acme"}`:                         "not the URL of a bucket",
		`pages: {bucket: "s3://id:hunter2@acme"}`:                  "credentials do not belong",
		`pages: {bucket: "s3://acme?endpoint=http://a:hunter2@b"}`: "credentials do not belong",
		`pages: {bucket: "s3://localhost:9000/acme"}`:              "a bucket's name",
		`pages: {bucket: "s3://acme?endpoint=localhost:9000"}`:     "endpoint is not a web address",
		`pages: {bucket: "s3://acme/a/../b"}`:                      "plain path",
		`pages: {bucket: "s3://acme", branch: gh-pages}`:           "takes the place of a branch",
		`charts: {index: {bucket: "gs://acme/{{.Channel}}"}}`:      "set charts.index.path",
		`charts: {index: {bucket: "gs://acme", github: a/b}}`:      "takes the place of a branch",
		"pages: none\ncharts: {index: {bucket: acme}}":             "not the URL of a bucket",
	} {
		_, err := Parse(FileName, []byte("project: tern\n"+text), "acme/origin")
		if !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
