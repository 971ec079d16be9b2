package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func commitTime() time.Time { return time.Date(2024, 3, 9, 23, 30, 10, 0, time.FixedZone("", -5*3600)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// sample puts the same text before, in and after a shared file, which tempts the
// compressor to refer across the splice. It returns the entries and their content.
func sample(t *testing.T) ([]Entry, map[string]string) {
	random := rand.New(rand.NewPCG(1, 2))
	var text []byte
	for len(text) < 300_000 {
		text = fmt.Appendf(text, "line %d\n", random.IntN(5000))
	}
	dir := t.TempDir()
	big, empty := filepath.Join(dir, "big"), filepath.Join(dir, "empty")
	must(0, os.WriteFile(big, text, 0o600))
	must(0, os.WriteFile(empty, nil, 0o600))
	shared := Share(big)
	entries := must(Arrange([]Entry{
		{Name: "z/Größe.txt", Mode: 0o644, Data: text[:2000]},
		{Name: "bin/tool", Mode: 0o755, Shared: shared},
		{Name: "bin/twin", Mode: 0o755, Shared: shared},
		{Name: "bin/void", Mode: 0o600, Shared: Share(empty)},
		{Name: "README", Mode: 0o644, Data: text[:2000]},
	}, Folder))
	return entries, map[string]string{
		"z/Größe.txt": string(text[:2000]), "README": string(text[:2000]), "bin/tool": string(text), "bin/twin": string(text),
	}
}

func wantListing() []string {
	return []string{"README -rw-r--r--", "bin/ drwxr-xr-x", "bin/tool -rwxr-xr-x", "bin/twin -rwxr-xr-x", "bin/void -rw-------", "z/ drwxr-xr-x", "z/Größe.txt -rw-r--r--"}
}

func TestTarGzIsOneGzipMember(t *testing.T) {
	entries, content := sample(t)
	var packed, plain bytes.Buffer
	must(0, WriteTarGz(t.Context(), &packed, &plain, entries, commitTime()))

	member := must(gzip.NewReader(&packed))
	member.Multistream(false)
	if !bytes.Equal(must(io.ReadAll(member)), plain.Bytes()) || packed.Len() != 0 {
		t.Fatalf("the first member is not the whole tar stream; %d bytes follow it", packed.Len())
	}
	var listing []string
	for tr := tar.NewReader(&plain); ; {
		h, err := tr.Next()
		if err == io.EOF {
			break
		}
		listing = append(listing, must(h, err).Name+" "+h.FileInfo().Mode().String())
		if string(must(io.ReadAll(tr))) != content[h.Name] || !h.ModTime.Equal(commitTime()) || h.Uid+h.Gid != 0 || h.Uname+h.Gname != "" {
			t.Errorf("wrong content, time or owner: %+v", h)
		}
	}
	if diff := cmp.Diff(wantListing(), listing); diff != "" {
		t.Error(diff)
	}
}

func TestZip(t *testing.T) {
	entries, content := sample(t)
	var packed, inUTC bytes.Buffer
	must(0, WriteZip(t.Context(), &packed, entries, commitTime()))
	must(0, WriteZip(t.Context(), &inUTC, entries, commitTime().UTC()))
	if !bytes.Equal(packed.Bytes(), inUTC.Bytes()) {
		t.Error("the time zone changes the bytes")
	}
	var listing []string
	for _, f := range must(zip.NewReader(bytes.NewReader(packed.Bytes()), int64(packed.Len()))).File {
		listing = append(listing, f.Name+" "+f.Mode().String())
		if string(must(io.ReadAll(must(f.Open())))) != content[f.Name] || !f.Modified.Equal(commitTime()) {
			t.Errorf("wrong content or time: %+v", f.FileHeader)
		}
	}
	if diff := cmp.Diff(wantListing(), listing); diff != "" {
		t.Error(diff)
	}
}

func TestSharedFileIsCompressedOnce(t *testing.T) {
	entries, _ := sample(t)
	var tarGz, zipped bytes.Buffer
	must(0, WriteTarGz(t.Context(), &tarGz, io.Discard, entries, commitTime()))
	blocksPath := entries[2].Shared.blocksPath()
	blocks := must(os.ReadFile(blocksPath))
	must(0, os.Chtimes(blocksPath, commitTime(), commitTime()))
	must(0, WriteZip(t.Context(), &zipped, entries, commitTime()))

	if bytes.Count(tarGz.Bytes(), blocks) != 2 || bytes.Count(zipped.Bytes(), blocks) != 2 {
		t.Error("the archives do not hold the shared blocks")
	}
	if !must(os.Stat(blocksPath)).ModTime().Equal(commitTime()) {
		t.Error("the second archive compressed the file again")
	}
}

func TestArrangeRefusesClashes(t *testing.T) {
	for want, entries := range map[string][]Entry{
		"a and b both go to x":                      {{Name: "x", Origin: "a"}, {Name: "x", Origin: "b"}},
		"a goes to x, but b needs a folder there":   {{Name: "x/y/z", Origin: "b"}, {Name: "x", Origin: "a"}},
		"a goes to x/y, but b needs a folder there": {{Name: "x/y", Origin: "a"}, {Name: "x/y/z", Origin: "b", Mode: fs.ModeDir}},
	} {
		_, err := Arrange(entries, Folder)
		wantInvalid(t, err, want)
	}
}
