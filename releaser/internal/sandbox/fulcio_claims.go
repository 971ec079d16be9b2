package sandbox

import (
	"cmp"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"maps"
	"path"
	"slices"
	"strings"
)

// The last numbers of the certificate extensions in which Fulcio describes a run of GitHub Actions.
const (
	claimOldIssuer     = 1
	claimOldRepository = 5
	claimIssuer        = 8
	claimSigner        = 9
	claimRunner        = 11
	claimRepository    = 12
	claimCommit        = 13
	claimRef           = 14
	claimRepositoryID  = 15
	claimOwner         = 16
	claimOwnerID       = 17
	claimWorkflow      = 18
	claimEvent         = 20
	claimRun           = 21
)

func claimID(claim int) asn1.ObjectIdentifier {
	return asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 57264, 1, claim}
}

func (w Workflow) extensions() ([]pkix.Extension, error) {
	_, ref, _ := strings.Cut(w.Identity, "@")
	event := "workflow_dispatch"
	if strings.HasPrefix(ref, "refs/tags/") {
		event = "push"
	}
	claims := map[int]string{
		claimIssuer: w.Issuer, claimSigner: w.Identity, claimWorkflow: w.Identity, claimRunner: "github-hosted", claimEvent: event,
		claimRepository: w.Repository, claimRepositoryID: "1", claimRef: ref, claimCommit: cmp.Or(w.Commit, strings.Repeat("0", 40)),
		claimOwner: w.Repository[:max(0, strings.LastIndex(w.Repository, "/"))], claimOwnerID: "2",
		claimRun: w.Repository + "/actions/runs/1/attempts/1",
	}
	if !strings.HasPrefix(w.Identity, w.Repository+"/") { // a reusable workflow, which one of the repository's has called
		claims[claimWorkflow] = w.Repository + "/.github/workflows/caller.yml@" + ref
	}
	ownerAndName := path.Join(path.Base(path.Dir(w.Repository)), path.Base(w.Repository))
	extensions := []pkix.Extension{{Id: claimID(claimOldIssuer), Value: []byte(w.Issuer)}, {Id: claimID(claimOldRepository), Value: []byte(ownerAndName)}}
	for _, claim := range slices.Sorted(maps.Keys(claims)) {
		value, err := asn1.MarshalWithParams(claims[claim], "utf8")
		if err != nil {
			return nil, err
		}
		extensions = append(extensions, pkix.Extension{Id: claimID(claim), Value: value})
	}
	return extensions, nil
}

// claimIn returns "" for a claim that the certificate lacks.
func claimIn(leaf *x509.Certificate, claim int) (value string) {
	for _, extension := range leaf.Extensions {
		if extension.Id.Equal(claimID(claim)) {
			_, _ = asn1.Unmarshal(extension.Value, &value)
		}
	}
	return value
}
