package testbed

import (
	"crypto/rand"
	"strings"
	"testing"
)

// A Vault is a Vault server on loopback, in memory and unsealed, with the transit engine at transit/.
type Vault struct {
	Address string // for VAULT_ADDR
	env     []string
}

// StartVault starts one, and waits until it answers.
func StartVault(t testing.TB) *Vault {
	t.Helper()
	host, root := Address(t), rand.Text()
	v := &Vault{Address: "http://" + host}
	v.env = []string{"HOME=" + t.TempDir(), "VAULT_ADDR=" + v.Address, "VAULT_TOKEN=" + root,
		"CHECKPOINT_DISABLE=1", "OPTOUT_LICENSE_REPORTING=true", "AWS_EC2_METADATA_DISABLED=true"}
	// Some of Vault's libraries start a session bus of their own unless one is named.
	v.env = append(v.env, "DBUS_SESSION_BUS_ADDRESS=disabled:")
	server := Command(t, "vault", "server", "-dev", "-dev-no-store-token", "-dev-listen-address="+host, "-dev-root-token-id="+root)
	server.Env = v.env
	must(t, server.Start())
	t.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
	Eventually(t, func() error {
		enable := Command(t, "vault", "secrets", "enable", "transit")
		enable.Env = v.env
		return enable.Run()
	})
	return v
}

// Run runs the vault command as root, and returns its standard output.
func (v *Vault) Run(t testing.TB, stdin string, args ...string) string {
	t.Helper()
	cmd := Command(t, "vault", args...)
	cmd.Env, cmd.Stdin = v.env, strings.NewReader(stdin)
	return strings.TrimSpace(Output(t, cmd))
}

// Token returns a new token that has the policy, which is written in HCL.
func (v *Vault) Token(t testing.TB, policy string) string {
	t.Helper()
	name := strings.ToLower(rand.Text())
	v.Run(t, policy, "policy", "write", name, "-")
	return v.Run(t, "", "token", "create", "-field=token", "-policy="+name)
}
