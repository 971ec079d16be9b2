package tag

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"

	"github.com/slipway/slipway/releaser/internal/publish/git"
)

// gitNamespace keeps a signature made for a file or a login from passing for a tag's.
const gitNamespace = "git"

// An allowedSigner is a line of an allowed_signers file, as ssh-keygen(1) defines it.
type allowedSigner struct {
	principals              string
	key                     ssh.PublicKey
	forGit, authority       bool
	validAfter, validBefore time.Time // zero if open
}

var (
	// sshKeyText tells a line that holds a key from prose.
	sshKeyText = regexp.MustCompile(`(?:^|\s)((?:ssh|ecdsa|sk)-[\w.@-]+\s+AAAA)`)
	// beforeKey is the principals, then perhaps the options.
	beforeKey = regexp.MustCompile(`^("[^"]*"|[^\s"]+)(?:\s+((?:"[^"]*"|[^\s"])+))?$`)
	option    = regexp.MustCompile(`(?:"[^"]*"|[^,"])+`)
)

// addSSHLine adds the key on a line, if it has one. A line copied from a .pub
// file has no principals, and its comment names the signer.
func (s *Signers) addSSHLine(line string) error {
	found := sshKeyText.FindStringSubmatchIndex(line)
	if found == nil {
		return nil
	}
	key, comment, _, _, err := ssh.ParseAuthorizedKey([]byte(line[found[2]:]))
	if err != nil {
		return errors.New("this SSH key cannot be read\nCopy it again from its .pub file, on one line.")
	}
	signer := allowedSigner{principals: comment, key: key, forGit: true}
	if before := strings.TrimSpace(line[:found[2]]); before != "" {
		if err := signer.setTerms(before); err != nil {
			return err
		}
	}
	s.ssh = append(s.ssh, signer)
	return nil
}

func (a *allowedSigner) setTerms(text string) error {
	parts := beforeKey.FindStringSubmatch(text)
	// Options taken for principals would restrict nothing.
	if parts == nil || strings.Contains(parts[1], `="`) || strings.HasPrefix(parts[1], "valid-") || strings.EqualFold(parts[1], "cert-authority") {
		return errors.New("this is not an allowed_signers line\nWrite a name without spaces, then any options, then the key; or start the line with #.")
	}
	a.principals = strings.Trim(parts[1], `"`)
	for _, text := range option.FindAllString(parts[2], -1) {
		if err := a.setOption(text); err != nil {
			return err
		}
	}
	return nil
}

func (a *allowedSigner) setOption(text string) (err error) {
	name, value, _ := strings.Cut(text, "=")
	switch value = strings.Trim(value, `"`); strings.ToLower(name) {
	case "cert-authority":
		a.authority = true
	case "namespaces":
		a.forGit = matchList(value, gitNamespace)
	case "valid-after":
		a.validAfter, err = parseSSHTime(value)
	case "valid-before":
		a.validBefore, err = parseSSHTime(value)
	default:
		err = fmt.Errorf("unknown option %.40q\nThe options are namespaces, valid-after and valid-before. Put a name with spaces in double quotes.", name)
	}
	return err
}

// matchList matches one of OpenSSH's pattern lists, where a negated match wins.
func matchList(patterns, word string) (matched bool) {
	for pattern := range strings.SplitSeq(patterns, ",") {
		pattern, negated := strings.CutPrefix(pattern, "!")
		if ok, _ := path.Match(pattern, word); ok && negated {
			return false
		} else if ok {
			matched = true
		}
	}
	return matched
}

// parseSSHTime reads every time as UTC, so that all machines reach one verdict.
func parseSSHTime(text string) (time.Time, error) {
	for _, layout := range []string{"20060102", "200601021504", "20060102150405"} {
		if t, err := time.Parse(layout, strings.TrimRight(text, "Zz")); err == nil && t.Unix() > 0 {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%.40q is not a time\nWrite YYYYMMDD or YYYYMMDDHHMM[SS].", text)
}

func (s *Signers) verifySSH(tag *git.TagObject, now time.Time) (Identity, error) {
	signature, err := sshsig.Unarmor(tag.Signature)
	if err == nil {
		err = sshsig.Verify(bytes.NewReader(tag.Payload), signature, signature.PublicKey, signature.HashAlgorithm, gitNamespace)
	}
	if err != nil {
		return Identity{}, badSignature(err)
	}
	key := signature.PublicKey
	if certificate, ok := key.(*ssh.Certificate); ok {
		return Identity{}, fmt.Errorf("is signed with an SSH certificate, and cert-authority is not supported\nList key %s itself in the signers file, and sign with the plain key.", ssh.FingerprintSHA256(certificate.Key))
	}
	var objection error
	for _, allowed := range s.ssh {
		if !bytes.Equal(allowed.key.Marshal(), key.Marshal()) {
			continue
		}
		signer := Identity{allowed.principals, ssh.FingerprintSHA256(key)}
		reason := allowed.objection(tag.Time, now)
		if reason == "" {
			return signer, nil
		}
		objection = fmt.Errorf("is signed by %s, a key that %s\nSign with another key, or change its line in %s on the default branch.", signer, reason, s.file)
	}
	return Identity{}, cmp.Or(objection, s.unknown("SSH", ssh.FingerprintSHA256(key)))
}

// objection says why the line does not cover a tag, or is empty if it does.
func (a allowedSigner) objection(tagged, now time.Time) string {
	switch {
	case a.authority:
		return "is listed only as a cert-authority"
	case !a.forGit:
		return "is not allowed in the namespace git"
	case tagged.Before(a.validAfter) || !now.IsZero() && now.Before(a.validAfter):
		return "is valid only after " + a.validAfter.Format(time.RFC3339)
	case !a.validBefore.IsZero() && later(tagged, now).After(a.validBefore):
		return "expired at " + a.validBefore.Format(time.RFC3339)
	}
	return ""
}
