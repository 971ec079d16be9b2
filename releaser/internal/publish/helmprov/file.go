package helmprov

import (
	"bytes"
	"crypto"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/clearsign"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"sigs.k8s.io/yaml"

	"github.com/slipway/slipway/releaser/internal/publish/chart"
)

// separator ends the metadata. It is YAML's end of a document.
const separator = "\n...\n"

type sums struct {
	Files map[string]string `json:"files"`
}

// Sign returns a chart's provenance file, dated at, or when the key was made if that is later.
// An RSA or Ed25519 key gives the same bytes each time.
func (k *Key) Sign(c chart.Chart, at time.Time) ([]byte, error) {
	metadata, metadataErr := yaml.JSONToYAML(c.Metadata)
	files, filesErr := yaml.Marshal(sums{map[string]string{c.File: "sha256:" + c.SHA256}})
	if err := errors.Join(metadataErr, filesErr); err != nil {
		return nil, err
	}
	if at.Before(k.private.CreationTime) {
		at = k.private.CreationTime
	}
	file, err := k.clearSign(bytes.Join([][]byte{metadata, files}, []byte(separator)), at)
	if err != nil {
		return nil, fmt.Errorf("signing %s: %w", c.File, err)
	}
	return file, nil
}

func (k *Key) clearSign(message []byte, at time.Time) ([]byte, error) {
	settings := &packet.Config{DefaultHash: crypto.SHA512, Time: func() time.Time { return at }, NonDeterministicSignaturesViaNotation: new(false)}
	var signed bytes.Buffer
	w, err := clearsign.Encode(&signed, k.private, settings)
	if err != nil {
		return nil, err
	}
	if _, err := w.Write(message); err != nil {
		return nil, err
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	return withChecksum(signed.Bytes())
}

// withChecksum armors the signature again with the CRC that the library leaves out, and that older readers need.
func withChecksum(signed []byte) ([]byte, error) {
	start := bytes.LastIndex(signed, []byte("-----BEGIN PGP SIGNATURE-----"))
	block, err := armor.Decode(bytes.NewReader(signed[start:]))
	if err != nil {
		return nil, err
	}
	file := bytes.NewBuffer(bytes.Clone(signed[:start]))
	w, err := armor.EncodeWithChecksumOption(file, block.Type, nil, true)
	if err != nil {
		return nil, err
	}
	_, err = io.Copy(w, block.Body)
	err = errors.Join(err, w.Close())
	return append(file.Bytes(), '\n'), err
}

// Signed reports whether the key made a provenance file, and the file verifies at now.
func (k *Key) Signed(file []byte, now time.Time) bool {
	block, _ := clearsign.Decode(file)
	if block == nil {
		return false
	}
	_, err := block.VerifySignature(openpgp.EntityList{k.entity}, &packet.Config{Time: func() time.Time { return now }})
	return err == nil
}

// Describes reports whether a provenance file names the chart's archive with its digest. It does not check who signed.
func Describes(file []byte, c chart.Chart) bool {
	block, _ := clearsign.Decode(file)
	if block == nil {
		return false
	}
	var listed sums
	parts := bytes.Split(block.Plaintext, []byte(separator))
	return len(parts) > 1 && yaml.Unmarshal(parts[1], &listed) == nil && listed.Files[c.File] == "sha256:"+c.SHA256
}
