// Package envelope signs and opens DSSE envelopes. The payload's type is
// signed with it, so a document of one kind cannot pass for another.
package envelope

import (
	"crypto"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/secure-systems-lab/go-securesystemslib/dsse"
)

// MaxSignatures bounds the work of verifying one envelope.
const MaxSignatures = 16

// Seal returns payload in an envelope signed by signer.
func Seal(payloadType string, payload []byte, signer crypto.Signer) ([]byte, error) {
	signature, err := Sign(signer, dsse.PAE(payloadType, payload))
	if err != nil {
		return nil, err
	}
	return json.Marshal(dsse.Envelope{
		PayloadType: payloadType,
		Payload:     base64.StdEncoding.EncodeToString(payload),
		Signatures:  []dsse.Signature{{Sig: base64.StdEncoding.EncodeToString(signature)}},
	})
}

// An Envelope is parsed, but not to be trusted before [Envelope.SignedBy] says so.
type Envelope struct {
	Payload []byte

	message    []byte
	signatures [][]byte
}

// Parse reads an envelope that holds a payload of the given type.
func Parse(payloadType string, data []byte) (*Envelope, error) {
	var raw dsse.Envelope
	if err := json.Unmarshal(data, &raw); err != nil || raw.PayloadType == "" {
		return nil, errors.New("not a DSSE envelope")
	}
	if raw.PayloadType != payloadType {
		return nil, fmt.Errorf("the envelope holds %.80q, not %q", raw.PayloadType, payloadType)
	}
	if len(raw.Signatures) > MaxSignatures {
		return nil, fmt.Errorf("the envelope has more than %d signatures", MaxSignatures)
	}
	payload, err := raw.DecodeB64Payload()
	if err != nil {
		return nil, fmt.Errorf("decoding the envelope's payload: %w", err)
	}
	parsed := &Envelope{Payload: payload, message: dsse.PAE(payloadType, payload)}
	for _, s := range raw.Signatures {
		if signature, err := base64.StdEncoding.DecodeString(s.Sig); err == nil {
			parsed.signatures = append(parsed.signatures, signature)
		}
	}
	return parsed, nil
}

// SignedBy reports whether one of keys signed the envelope.
func (e *Envelope) SignedBy(keys ...crypto.PublicKey) bool {
	for _, signature := range e.signatures {
		if Verify(e.message, signature, keys...) {
			return true
		}
	}
	return false
}
