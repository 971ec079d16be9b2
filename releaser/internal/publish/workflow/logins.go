package workflow

import (
	"regexp"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/publish/config"
)

// ghcr takes the job's own token.
const ghcr = "ghcr.io"

// A login names the secrets of a registry.
type login struct{ Host, Username, Password string }

// An ecrLogin trades the job's OIDC token for a password, since one of Amazon ECR lasts only 12 hours.
type ecrLogin struct {
	Host, Region, Audience string
	// Service is the AWS CLI's name for the registry's API.
	Service string
	// Role names the secret that holds the IAM role.
	Role string
}

var (
	notInNames = regexp.MustCompile(`[^A-Z0-9]+`)
	privateECR = regexp.MustCompile(`^\d{12}\.dkr[.-]ecr(?:-fips)?\.([a-z0-9-]+)\.(?:amazonaws\.com(?:\.cn)?|on\.aws|on\.amazonwebservices\.com\.cn)$`)
)

func secretOf(host, part string) string {
	return "REGISTRY_" + notInNames.ReplaceAllString(strings.ToUpper(host), "_") + "_" + part
}

// Logins lists the registries that need a stored password.
func (v view) Logins() []login {
	var logins []login
	for _, host := range registryHosts(v.Config) {
		if _, isECR := ecrLoginOf(host); !isECR && !googleRegistry.MatchString(host) && (host != ghcr || !v.UsesGHCR()) {
			logins = append(logins, login{host, secretOf(host, "USERNAME"), secretOf(host, "PASSWORD")})
		}
	}
	return logins
}

// ECRLogins lists the registries of Amazon ECR.
func (v view) ECRLogins() []ecrLogin {
	var logins []ecrLogin
	for _, host := range registryHosts(v.Config) {
		if login, isECR := ecrLoginOf(host); isECR && !v.noRegistries {
			logins = append(logins, login)
		}
	}
	return logins
}

func ecrLoginOf(host string) (ecrLogin, bool) {
	login := ecrLogin{Host: host, Service: "ecr", Audience: "sts.amazonaws.com", Role: secretOf(host, "ROLE")}
	if strings.HasSuffix(host, ".cn") {
		login.Audience += ".cn"
	}
	if match := privateECR.FindStringSubmatch(host); match != nil {
		login.Region = match[1]
	} else if host == "public.ecr.aws" {
		login.Service, login.Region = "ecr-public", "us-east-1"
	}
	return login, login.Region != ""
}

func registryHosts(cfg *config.Config) []string {
	repositories := slices.Clone(cfg.Charts.OCI)
	for _, image := range cfg.Images {
		repositories = append(repositories, image.Repositories...)
	}
	if cfg.Sign.Repository != "" && len(repositories) > 0 {
		repositories = append(repositories, cfg.Sign.Repository)
	}
	var hosts []string
	for _, repository := range repositories {
		host, _, _ := strings.Cut(repository, "/")
		hosts = append(hosts, host)
	}
	return slices.Compact(slices.Sorted(slices.Values(hosts)))
}
