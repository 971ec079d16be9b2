package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/sign"
)

func (a *app) keygenCommand() *cobra.Command {
	var prefix string
	command := &cobra.Command{
		Use:   "keygen",
		Short: "Make a cosign key pair",
		Long: `Make a cosign key pair, as cosign.key and cosign.pub. No file is overwritten.

The password is COSIGN_PASSWORD. If that is not set, a terminal is asked for one.`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return a.keygen(prefix+".key", prefix+".pub") },
	}
	command.Flags().StringVar(&prefix, "prefix", "cosign", "write `PATH`.key and PATH.pub")
	return command
}

func (a *app) keygen(privateFile, publicFile string) error {
	password, err := a.newPassword()
	if err != nil {
		return err
	}
	private, public, err := sign.GenerateKeyPair(password)
	if err != nil {
		return err
	}
	if err := writeNew(privateFile, private, 0o600); err != nil {
		return err
	}
	if err := writeNew(publicFile, public, 0o644); err != nil {
		return errors.Join(err, os.Remove(privateFile))
	}
	a.notef("Store %s as the secret COSIGN_PRIVATE_KEY and its password as COSIGN_PASSWORD. Do not commit it.\nGive %s to your users.", privateFile, publicFile)
	return a.print(struct {
		PrivateKey string `json:"privateKeyFile"`
		PublicKey  string `json:"publicKeyFile"`
	}{privateFile, publicFile}, privateFile+"\n"+publicFile+"\n")
}

func (a *app) newPassword() (string, error) {
	password, set := a.env.values["COSIGN_PASSWORD"]
	terminal := int(os.Stdin.Fd())
	if set {
		return password, nil
	}
	if !term.IsTerminal(terminal) {
		a.warnf("COSIGN_PASSWORD is not set, so the key has an empty password")
		return "", nil
	}
	var answers []string
	for _, prompt := range []string{"Password for the private key: ", "The same again: "} {
		fmt.Fprint(a.stderr, prompt)
		answer, err := term.ReadPassword(terminal)
		if fmt.Fprintln(a.stderr); err != nil {
			return "", err
		}
		answers = append(answers, string(answer))
	}
	if answers[0] != answers[1] {
		return "", fault.Invalid("the passwords differ\nRun the command again.")
	}
	return answers[0], nil
}

func writeNew(name string, data []byte, mode fs.FileMode) error {
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if errors.Is(err, fs.ErrExist) {
		return fault.Invalid("%s exists\nMove it away, or choose another name with --prefix.", name)
	} else if err != nil {
		return fault.Invalid("%w\nChoose another place with --prefix.", err)
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}
