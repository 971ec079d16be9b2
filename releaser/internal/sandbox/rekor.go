package sandbox

import (
	"crypto/ecdsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"net/http"
	"slices"

	"github.com/secure-systems-lab/go-securesystemslib/dsse"
)

// MaxEntry is the most bytes of a proposed entry that Rekor reads.
const MaxEntry = 128 << 20

// A proposal is a hashedrekord or a dsse entry.
type proposal struct {
	Kind, APIVersion string
	Spec             struct {
		Data struct {
			Hash struct{ Algorithm, Value string }
		}
		Signature struct {
			Content   []byte
			PublicKey struct{ Content []byte }
		}
		ProposedContent struct {
			Envelope  string
			Verifiers [][]byte
		}
	}
}

func (g *Sigstore) addEntry(r *http.Request) reply {
	var in proposal
	if json.NewDecoder(io.LimitReader(r.Body, MaxEntry)).Decode(&in) != nil {
		return badJSON()
	}
	spec, err := in.canonical()
	if err != nil {
		return problem(http.StatusBadRequest, "error processing entry: "+err.Error())
	}
	body, _ := json.Marshal(object{"apiVersion": in.APIVersion, "kind": in.Kind, "spec": spec})
	leaf := hashNode(0, body)
	g.mu.Lock()
	defer g.mu.Unlock()
	entry := object{"body": body, "integratedTime": g.sandbox.now().Unix(), "logID": hex.EncodeToString(keyID(g.rekorKey)), "logIndex": len(g.leaves)}
	promised, _ := json.Marshal(entry) // which sorts the keys, as canonical JSON does
	g.leaves = append(g.leaves, leaf)
	entry["verification"] = object{"signedEntryTimestamp": signDigest(g.rekorKey, promised), "inclusionProof": g.proveLast()}
	return reply{status: http.StatusCreated, body: object{hex.EncodeToString(leaf): entry}}
}

// canonical verifies the signature, and returns the spec as the log keeps it.
func (p *proposal) canonical() (object, error) {
	hash := func(digest []byte) object { return object{"algorithm": "sha256", "value": hex.EncodeToString(digest)} }
	switch spec := p.Spec; {
	case p.APIVersion != "0.0.1":
	case p.Kind == "hashedrekord" && spec.Data.Hash.Algorithm == "sha256":
		digest, _ := hex.DecodeString(spec.Data.Hash.Value)
		signature, certificate := spec.Signature.Content, spec.Signature.PublicKey.Content
		return object{"data": object{"hash": hash(digest)}, "signature": object{"content": signature, "publicKey": object{"content": certificate}}},
			verifyDigest(certificate, digest, signature)
	case p.Kind == "dsse" && len(spec.ProposedContent.Verifiers) == 1:
		var sealed dsse.Envelope
		text, certificate := []byte(spec.ProposedContent.Envelope), spec.ProposedContent.Verifiers[0]
		if json.Unmarshal(text, &sealed) != nil || len(sealed.Signatures) != 1 {
			return nil, errors.New("the envelope needs one signature")
		}
		payload, _ := sealed.DecodeB64Payload()
		signature, _ := base64.StdEncoding.DecodeString(sealed.Signatures[0].Sig)
		whole, inner, signed := sha256.Sum256(text), sha256.Sum256(payload), sha256.Sum256(dsse.PAE(sealed.PayloadType, payload))
		return object{"envelopeHash": hash(whole[:]), "payloadHash": hash(inner[:]), "signatures": []object{{"signature": signature, "verifier": certificate}}},
			verifyDigest(certificate, signed[:], signature)
	}
	return nil, errors.New("unknown kind of entry")
}

func verifyDigest(certificatePEM, digest, signature []byte) error {
	if block, _ := pem.Decode(certificatePEM); block != nil {
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return err
		}
		if key, ok := certificate.PublicKey.(*ecdsa.PublicKey); ok && ecdsa.VerifyASN1(key, digest, signature) {
			return nil
		}
	}
	return errors.New("the signature does not verify")
}

// proveLast returns the inclusion proof of the newest entry, with a signed checkpoint.
func (g *Sigstore) proveLast() object {
	root, path := merkle(g.leaves)
	note := fmt.Sprintf("sandbox - 1\n%d\n%s\n", len(g.leaves), base64.StdEncoding.EncodeToString(root))
	signature := slices.Concat(keyID(g.rekorKey)[:4], signDigest(g.rekorKey, []byte(note)))
	return object{"logIndex": len(g.leaves) - 1, "treeSize": len(g.leaves), "rootHash": hex.EncodeToString(root), "hashes": path,
		"checkpoint": note + "\n— sandbox " + base64.StdEncoding.EncodeToString(signature) + "\n"}
}

// merkle returns the root of an RFC 6962 tree, and the audit path of its last leaf.
func merkle(leaves [][]byte) (root []byte, path []string) {
	if len(leaves) == 1 {
		return leaves[0], []string{}
	}
	split := 1 << (bits.Len(uint(len(leaves)-1)) - 1)
	left, _ := merkle(leaves[:split])
	right, path := merkle(leaves[split:])
	return hashNode(1, left, right), append(path, hex.EncodeToString(left))
}

func hashNode(kind byte, parts ...[]byte) []byte {
	digest := sha256.Sum256(append([]byte{kind}, slices.Concat(parts...)...))
	return digest[:]
}
