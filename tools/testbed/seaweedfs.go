package testbed

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// An S3 is a SeaweedFS server on loopback, with one bucket that everybody may read.
type S3 struct {
	Endpoint, Bucket string
	// Env holds the credentials that may write, and keeps the AWS SDK from looking for others.
	Env []string
}

// seaweedIdentities has a writer, a reader and the public.
const seaweedIdentities = `{"identities": [
	{"name": "writer", "credentials": [{"accessKey": "writer", "secretKey": "the-writers-secret"}], "actions": ["Read", "List", "Write"]},
	{"name": "reader", "credentials": [{"accessKey": "reader", "secretKey": "the-readers-secret"}], "actions": ["Read", "List"]},
	{"name": "anonymous", "actions": ["Read"]}]}`

// StartS3 starts SeaweedFS's master, volume server, filer and S3 gateway as one process.
func StartS3(t testing.TB, bucket string) *S3 {
	t.Helper()
	dir := t.TempDir()
	identities := filepath.Join(dir, "s3.json")
	must(t, os.WriteFile(identities, []byte(seaweedIdentities), 0o600))
	args := []string{"server", "-s3", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1", "-s3.config=" + identities,
		"-master.telemetry=false", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=16", "-volume.max=32", "-volume.minFreeSpace=0"}
	hosts := map[string]string{}
	for _, server := range []string{"master", "volume", "filer", "s3"} {
		port := Port(t)
		hosts[server] = fmt.Sprint("http://127.0.0.1:", port)
		args = append(args, fmt.Sprintf("-%s.port=%d", server, port), fmt.Sprintf("-%s.port.grpc=%d", server, Port(t)))
	}
	cmd := Command(t, "weed", append(args, "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock")...)
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "TMPDIR=" + dir}
	must(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })

	// A folder of the filer is a bucket. An object that is too large for the filer itself shows that a volume can be written.
	probe := "/" + bucket + "/ready"
	Eventually(t, func() error {
		return request(t, http.MethodPut, hosts["filer"]+"/buckets"+probe, strings.Repeat(".", 4096))
	})
	Eventually(t, func() error { return request(t, http.MethodGet, hosts["s3"]+probe, "") })
	must(t, request(t, http.MethodDelete, hosts["filer"]+"/buckets"+probe, ""))
	s := &S3{Endpoint: hosts["s3"], Bucket: bucket, Env: []string{"AWS_EC2_METADATA_DISABLED=true", "AWS_SESSION_TOKEN=",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull}}
	s.Env = append(s.Env, s.Login("writer")...)
	return s
}

// Login returns the variables with the credentials of "writer" or "reader".
func (*S3) Login(name string) []string {
	return []string{"AWS_ACCESS_KEY_ID=" + name, "AWS_SECRET_ACCESS_KEY=the-" + name + "s-secret"}
}

// URL returns a folder of the bucket as slipway.yaml names it.
func (s *S3) URL(folder string) string {
	return fmt.Sprintf("s3://%s/%s?endpoint=%s&use_path_style=true", s.Bucket, folder, s.Endpoint)
}

// Served returns the web address of a folder of the bucket.
func (s *S3) Served(folder string) string { return s.Endpoint + "/" + s.Bucket + "/" + folder }

func request(t testing.TB, method, address, body string) error {
	req, err := http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if said, _ := io.ReadAll(response.Body); response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s %s", method, address, response.Status, said)
	}
	return nil
}
