// Package sample holds Tern, the product that `slipway demo` and the
// end-to-end tests release.
package sample

import (
	_ "embed"

	"github.com/rogpeppe/go-internal/txtar"
)

//go:embed tern.txtar
var archive string

// Tag is the release that the sample's changelog describes.
const Tag = "v1.0.0"

// Project returns the files of the sample's repository, by path.
func Project() map[string]string {
	files := map[string]string{}
	for _, file := range txtar.Parse([]byte(archive)).Files {
		files[file.Name] = string(file.Data)
	}
	return files
}

// Website returns the files of the sample's website, by path.
func Website() map[string]string {
	return map[string]string{"static/install.sh": "#!/bin/sh\nTERN_VERSION=v0.9.0\necho \"Installing Tern $TERN_VERSION\"\n"}
}
