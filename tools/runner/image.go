package runner

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// qemuPackage returns the one package that runs other processors' programs in a container on a hosted runner.
func qemuPackage(label string) (name string, hosted bool) {
	switch strings.TrimSuffix(label, "-arm") {
	case "ubuntu-24.04":
		return "qemu-user-static", true
	case "ubuntu-26.04", "ubuntu-latest":
		return "qemu-user-binfmt", true
	}
	return "", false
}

// The stand-ins for a runner's programs. None changes the machine or reaches a service.
const (
	sudo = `case $* in
  "apt-get update" | "apt-get install --yes $QEMU_PACKAGE") ;;
  *) echo "E: this runner cannot: $*" >&2; exit 100 ;;
esac`
	aws = `[[ $2 == get-login-password && -n ${AWS_SESSION_TOKEN-} ]] || { echo 'Unable to locate credentials' >&2; exit 253; }
echo "$1 password of $AWS_SESSION_TOKEN in $AWS_REGION"`
	docker = `[[ $1 == login && $2 == --username && $4 == --password-stdin ]] || exit 125
password=$(cat)
config=${DOCKER_CONFIG:-$HOME/.docker}/config.json
mkdir -p "$(dirname "$config")"
[[ -s $config ]] || echo '{}' >"$config"
joined=$(jq --arg host "$5" --arg login "$3:$password" '.auths[$host].auth = ($login | @base64)' "$config")
echo "$joined" >"$config"`
)

// boot gives the machine what a runner with the label has.
func (m *machine) boot(label string) error {
	qemu, hosted := qemuPackage(label)
	if hosted == m.Enterprise || !hosted && label != "self-hosted" {
		return fmt.Errorf("no runner has the label %q", label)
	}
	bin := m.t.TempDir()
	for name, script := range map[string]string{"sudo": "QEMU_PACKAGE=" + qemu + "\n" + sudo, "aws": aws, "docker": docker} {
		must(m.t, os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/bash\nset -eu\n"+script+"\n"), 0o755))
	}
	m.env["PATH"] = bin + ":" + m.env["PATH"]
	return nil
}

// assumeRole trades the job's OIDC token for a session.
func (m *machine) assumeRole(with map[string]string) error {
	switch role := with["role-to-assume"]; {
	case m.job.Permissions["id-token"] != "write":
		return errors.New("could not load credentials from any providers")
	case !slices.Contains(m.AWSRoles, role):
		return fmt.Errorf("not authorized to assume the role %q", role)
	default:
		m.env["AWS_SESSION_TOKEN"], m.env["AWS_REGION"] = role, with["aws-region"]
	}
	return nil
}

// federate trades the job's OIDC token for Google's credentials.
func (m *machine) federate(with map[string]string) (map[string]string, error) {
	account := with["service_account"]
	switch provider := with["workload_identity_provider"]; {
	case m.job.Permissions["id-token"] != "write":
		return nil, errors.New("GitHub Actions did not inject $ACTIONS_ID_TOKEN_REQUEST_TOKEN")
	case !slices.Contains(m.GoogleProviders, provider):
		return nil, fmt.Errorf("the provider %q does not trust this job", provider)
	case with["token_format"] != "" && account == "":
		return nil, errors.New("an access token needs a service account")
	}
	if with["create_credentials_file"] != "false" {
		m.env["GOOGLE_APPLICATION_CREDENTIALS"] = filepath.Join(m.workspace, "gha-creds.json")
		must(m.t, os.WriteFile(m.env["GOOGLE_APPLICATION_CREDENTIALS"], []byte("credentials of "+account), 0o600))
	}
	if with["token_format"] != "access_token" {
		return nil, nil
	}
	return map[string]string{"access_token": "token-of-" + account}, nil
}
