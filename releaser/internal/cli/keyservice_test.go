package cli

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log"
	"os"

	"github.com/sigstore/sigstore/pkg/signature/kms/cliplugin/common"
	"github.com/sigstore/sigstore/pkg/signature/kms/cliplugin/handler"

	"github.com/slipway/slipway/releaser/internal/envelope"
)

// hsmPlugin is the program sigstore-kms-hsm. Each name is a key of its own, and "public NAME" prints the public one.
// HSM_TOKEN logs in, and one token may only read. Like a careless plugin, it prints the token.
func hsmPlugin() {
	must := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	open := func(name string) (crypto.Signer, []byte) {
		seed := sha256.Sum256([]byte(name))
		key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), seed[:])
		must(err)
		public, err := envelope.MarshalKey(key.Public())
		must(err)
		return key, public
	}
	if os.Args[1] == "public" {
		_, public := open(os.Args[2])
		fmt.Print(string(public))
		return
	}
	args, err := handler.GetPluginArgs(os.Args)
	must(err)
	key, public := open(args.InitOptions.KeyResourceID)
	token := os.Getenv("HSM_TOKEN")
	fmt.Fprintln(os.Stderr, "hsm:", args.MethodName, "with", token)
	var answer common.PluginResp
	switch {
	case token == "" || token == "a-token-that-reads" && args.SignMessage != nil:
		answer.ErrorMessage = "permission denied"
	case args.PublicKey != nil:
		answer.PublicKey = &common.PublicKeyResp{PublicKeyPEM: public}
	case args.SignMessage != nil:
		signature, err := key.Sign(rand.Reader, *args.SignMessage.SignOptions.MessageOptions.Digest, crypto.SHA256)
		must(err)
		answer.SignMessage = &common.SignMessageResp{Signature: signature}
	}
	must(json.NewEncoder(os.Stdout).Encode(answer))
}
