package gate

import "testing"

func TestWhichImagesAreListed(t *testing.T) {
	const list = "docker.io/library/busybox:1.37\r\nr.example/app:v1@sha256:aa\nredis\n"
	for image, want := range map[string]bool{
		"busybox:1.37": true, "busybox:1.36": false, "busybox": false, "redis:latest": true, "quay.io/busybox:1.37": false,
		"r.example/app:v1": true, "r.example/app@sha256:aa": true, "r.example/app:v1@sha256:bb": false,
	} {
		if got := isListed(list, image); got != want {
			t.Errorf("%s: got %v", image, got)
		}
	}
}
