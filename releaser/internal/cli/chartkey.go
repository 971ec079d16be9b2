package cli

import (
	"path/filepath"
	"sync"
	"time"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/publish/helmprov"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// chartKeys returns a function that opens the OpenPGP key of charts once. A relative path starts at root.
func (e *environment) chartKeys(root string) func(config.Provenance) (*helmprov.Key, error) {
	var opened sync.Map
	return func(settings config.Provenance) (*helmprov.Key, error) {
		open, _ := opened.LoadOrStore(settings, sync.OnceValues(func() (*helmprov.Key, error) { return e.chartKey(root, settings) }))
		return open.(func() (*helmprov.Key, error))()
	}
}

func (e *environment) chartKey(root string, settings config.Provenance) (_ *helmprov.Key, err error) {
	keyring := helmprov.Keyring{
		Name: config.ChartKeyVariable, Data: []byte(e.token(config.ChartKeyVariable)),
		PasswordName: config.ChartKeyPasswordVariable, Password: e.get(config.ChartKeyPasswordVariable),
	}
	if file := settings.Keyring; file != "" {
		if keyring.Name = file; !filepath.IsAbs(file) {
			file = filepath.Join(root, file)
		}
		if keyring.Data, err = textfile.ReadFile(file, helmprov.MaxKeyringSize); err != nil {
			return nil, fault.Invalid("the charts' key: %w\nCorrect charts.provenance.keyring.", err)
		}
	} else if len(keyring.Data) == 0 {
		return nil, fault.Invalid("%s is not set, and charts.provenance needs it\n"+
			"Put the output of `gpg --armor --export-secret-keys KEY` in it, or a keyring in base64. `release --dry-run` needs no key.", keyring.Name)
	}
	return keyring.Open(settings.Key, time.Now())
}
