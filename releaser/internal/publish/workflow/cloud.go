package workflow

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/publish/config"
)

// WithdrawFile is for a project whose credentials a maintainer's machine may well lack: those of a cloud, a tap, a krew index or publishers.
const WithdrawFile = ".github/workflows/slipway-withdraw.yml"

// The secrets that the logins to AWS and Google read.
const (
	awsRole        = "AWS_ROLE_ARN"
	googleProvider = "GCP_WORKLOAD_IDENTITY_PROVIDER"
	googleAccount  = "GCP_SERVICE_ACCOUNT"
)

var (
	googleRegistry = regexp.MustCompile(`^([a-z0-9-]+-docker\.pkg\.dev|([a-z]+\.)?gcr\.io)$`)
	regionInARN    = regexp.MustCompile(`^awskms://[^/]*/arn:[a-z-]+:kms:([a-z0-9-]+):`)
	regionSyntax   = regexp.MustCompile(`^[a-z0-9-]+$`)
)

func wantsWithdrawal(cfg *config.Config) bool {
	return len(cfg.KeyServices())+len(cfg.Buckets())+len(cfg.Publishers)+len(view{Config: cfg}.packageSecrets()) > 0
}

// WithoutRegistries returns the view for a job that pushes to none.
func (v view) WithoutRegistries() view {
	v.noRegistries = true
	return v
}

func (v view) buckets(scheme string) (buckets []config.BucketURL) {
	for _, address := range v.Config.Buckets() {
		if bucket, err := config.ParseBucketURL(address); err == nil && bucket.Scheme == scheme {
			buckets = append(buckets, bucket)
		}
	}
	return buckets
}

func (v view) signsIn(schemes ...string) bool {
	return slices.ContainsFunc(v.Config.KeyServices(), func(scheme string) bool { return slices.Contains(schemes, scheme) })
}

// atAmazon reports whether an S3 bucket is AWS's own, and not that of a service such as R2 or MinIO.
func atAmazon(bucket config.BucketURL) bool {
	endpoint := bucket.Options.Get("endpoint")
	return endpoint == "" || strings.Contains(endpoint, ".amazonaws.com")
}

// An awsLogin is the role for keys and buckets. Each registry of ECR has its own.
type awsLogin struct{ Role, Region, Audience string }

// regionVariable is the region where neither a key nor a bucket names one.
const regionVariable = "${{ vars.AWS_REGION }}"

// AWS returns nil if no key and no bucket is at AWS.
func (v view) AWS() *awsLogin {
	buckets := slices.DeleteFunc(v.buckets("s3"), func(b config.BucketURL) bool { return !atAmazon(b) })
	if !v.signsIn(config.AWSKMS) && len(buckets) == 0 {
		return nil
	}
	var region string
	for _, reference := range v.Config.KeyReferences() {
		if match := regionInARN.FindStringSubmatch(reference); match != nil {
			region = cmp.Or(region, match[1])
		}
	}
	for _, bucket := range buckets { // a key's alias may be in another region than the bucket
		if named := bucket.Options.Get("region"); regionSyntax.MatchString(named) && !v.signsIn(config.AWSKMS) {
			region = cmp.Or(region, named)
		}
	}
	login := &awsLogin{Role: awsRole, Region: cmp.Or(region, regionVariable), Audience: "sts.amazonaws.com"}
	if strings.HasPrefix(region, "cn-") {
		login.Audience += ".cn"
	}
	return login
}

// StoresS3Keys reports whether the job has an access key for a service that speaks S3 and knows no OIDC.
func (v view) StoresS3Keys() bool { return v.AWS() == nil && len(v.buckets("s3")) > 0 }

// A googleLogin is one for keys, buckets and registries alike.
type googleLogin struct {
	Provider, Account string
	// ForSDKs says that a key or a bucket needs the credentials file.
	ForSDKs    bool
	Registries []string
}

// Google returns nil if the job needs nothing of Google Cloud's.
func (v view) Google() *googleLogin {
	login := &googleLogin{Provider: googleProvider, Account: googleAccount, ForSDKs: v.signsIn(config.GoogleKMS) || len(v.buckets("gs")) > 0}
	if !v.noRegistries {
		login.Registries = slices.DeleteFunc(registryHosts(v.Config), func(host string) bool { return !googleRegistry.MatchString(host) })
	}
	if !login.ForSDKs && len(login.Registries) == 0 {
		return nil
	}
	return login
}

// GoogleRegistries lists the hosts of Artifact Registry that the job logs in to.
func (v view) GoogleRegistries() []string { return cmp.Or(v.Google(), &googleLogin{}).Registries }

// LogsInByOIDC reports whether the job trades its OIDC token for a cloud's credentials.
func (v view) LogsInByOIDC() bool {
	return v.AWS() != nil || v.Google() != nil || len(v.ECRLogins()) > 0
}

// cloudLoginSecrets lists what the login steps read.
func (v view) cloudLoginSecrets() (secrets []Secret) {
	if v.AWS() != nil {
		secrets = append(secrets, Secret{Name: awsRole, Description: "the ARN of the IAM role that uses the keys and buckets at AWS"})
	}
	if login := v.Google(); login != nil {
		secrets = append(secrets, Secret{Name: googleProvider, Description: "projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/PROVIDER"},
			Secret{googleAccount, "the address of the service account that the workflows act as", len(login.Registries) == 0})
	}
	return secrets
}

// serviceSecrets lists what Slipway itself reads to reach keys and buckets.
func (v view) serviceSecrets() (secrets []Secret) {
	if v.signsIn(config.Vault, config.OpenBao) {
		secrets = append(secrets, Secret{Name: "VAULT_ADDR", Description: "the address of the Vault that holds the signing key"},
			Secret{Name: "VAULT_TOKEN", Description: "a token that may read that transit key and sign with it"},
			Secret{"VAULT_NAMESPACE", "the key's namespace", true}, Secret{"TRANSIT_SECRET_ENGINE_PATH", "the engine's path, if it is not transit", true})
	}
	if v.StoresS3Keys() {
		secrets = append(secrets, Secret{Name: "AWS_ACCESS_KEY_ID", Description: "an access key that may write to the bucket"},
			Secret{Name: "AWS_SECRET_ACCESS_KEY", Description: "that key's secret"})
	}
	return secrets
}

func (v view) cloudSettings(environment string) (settings []string) {
	if login := v.AWS(); login != nil {
		setting := fmt.Sprintf("Let the role in %s trust GitHub's OIDC provider for this repository's environment %q alone.", awsRole, environment)
		if login.Region == regionVariable {
			setting += " Set the variable AWS_REGION in that environment."
		}
		settings = append(settings, setting)
	}
	if v.Google() != nil {
		settings = append(settings, fmt.Sprintf("Let the provider in %s trust GitHub's OIDC tokens for this repository's environment %q alone.", googleProvider, environment))
	}
	for _, scheme := range v.Config.KeyServices() {
		if config.IsPlugin(scheme) {
			settings = append(settings, fmt.Sprintf("In each job of the environment %q that signs, add steps that install sigstore-kms-%s and log it in.", environment, scheme))
		}
	}
	return settings
}
