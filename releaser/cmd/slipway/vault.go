package main

import (
	"cmp"
	"context"
	"crypto"
	"fmt"
	"os"
	"path"
	"strings"

	vault "github.com/hashicorp/vault/api"
	"github.com/hashicorp/vault/api/cliconfig"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/kms"
	"github.com/sigstore/sigstore/pkg/signature/kms/hashivault"
	"github.com/sigstore/sigstore/pkg/signature/options"
)

// Sigstore's driver can sign with any version of a transit key, but reads only the latest one's public key.
// After a rotation the old version has to hand the feed over, so a reference may end in /versions/N here.
func init() {
	kms.AddProvider(hashivault.ReferenceScheme, openTransitKey)
	kms.AddProvider(hashivault.AlternativeScheme, openTransitKey)
}

func openTransitKey(_ context.Context, reference string, hash crypto.Hash, opts ...signature.RPCOption) (kms.SignerVerifier, error) {
	reference, version, pinned := strings.Cut(reference, "/versions/")
	if !pinned {
		return hashivault.LoadSignerVerifier(reference, hash, opts...)
	}
	driver, err := hashivault.LoadSignerVerifier(reference, hash, append(opts, options.WithKeyVersion(version))...)
	return transitVersion{driver, path.Base(reference), version}, err
}

// A transitVersion is one version of a transit key.
type transitVersion struct {
	kms.SignerVerifier
	name, version string
}

func (k transitVersion) PublicKey(opts ...signature.PublicKeyOption) (crypto.PublicKey, error) {
	ctx := context.Background()
	for _, option := range opts {
		option.ApplyContext(&ctx)
	}
	client, err := vaultClient()
	if err != nil {
		return nil, err
	}
	read, err := client.Logical().ReadWithContext(ctx, path.Join(cmp.Or(os.Getenv("TRANSIT_SECRET_ENGINE_PATH"), "transit"), "keys", k.name))
	if err != nil {
		return nil, err
	}
	versions, _ := cmp.Or(read, &vault.Secret{}).Data["keys"].(map[string]any)
	described, _ := versions[k.version].(map[string]any)
	public, _ := described["public_key"].(string)
	if !strings.Contains(public, "PUBLIC KEY") {
		return nil, fmt.Errorf("there is no version %s of an ECDSA or RSA key %s", k.version, k.name)
	}
	return cryptoutils.UnmarshalPEMToPublicKey([]byte(public))
}

// vaultClient finds the address and the token where sigstore's driver does.
func vaultClient() (*vault.Client, error) {
	client, err := vault.NewClient(&vault.Config{Address: cmp.Or(os.Getenv("VAULT_ADDR"), os.Getenv("BAO_ADDR"))})
	if err != nil {
		return nil, err
	}
	token := cmp.Or(os.Getenv("VAULT_TOKEN"), os.Getenv("BAO_TOKEN"))
	if token == "" {
		helper, err := cliconfig.DefaultTokenHelper()
		if err != nil {
			return nil, err
		}
		if token, err = helper.Get(); err != nil {
			return nil, err
		}
	}
	client.SetToken(token)
	return client, nil
}
