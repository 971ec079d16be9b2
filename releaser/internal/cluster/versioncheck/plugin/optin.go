package plugin

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway/slipway/releaser/api/v1alpha1"
	"github.com/slipway/slipway/releaser/internal/cluster/source"
	"github.com/slipway/slipway/releaser/internal/cluster/versioncheck"
	"github.com/slipway/slipway/releaser/internal/envelope"
)

type enableFlags struct {
	endpointFlags
	schedule, timeZone, jitter string
}

func (a *app) enableCommand() *cobra.Command {
	var flags enableFlags
	command := &cobra.Command{
		Use:   "enable",
		Short: "Have the cluster check itself on a schedule",
		Long: `Have the cluster check itself, now and then on a schedule.

This writes the VersionCheck named default, which Slipway's operator runs.
A setting that is not given stays as it is.`,
		Example: `  kubectl check-version enable
  kubectl check-version enable --url https://versions.example.com/stable.txt --schedule "0 6 * * MON"`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return a.enable(command, flags) },
	}
	flags.register(command)
	set := command.Flags()
	set.StringVar(&flags.schedule, "schedule", "", "when to check, as the five `FIELDS` of cron (default \"0 0 * * SUN\")")
	set.StringVar(&flags.timeZone, "time-zone", "", "the schedule's `ZONE`, such as Europe/Berlin (default UTC)")
	set.StringVar(&flags.jitter, "jitter", "", "how far a check may lie before or after its time, as a `DURATION` (default 60m)")
	return command
}

func (f enableFlags) settings(given func(flag string) bool) (versioncheck.Settings, error) {
	if _, err := versioncheck.ParseURL(f.url); err != nil {
		return versioncheck.Settings{}, err
	}
	spec := v1alpha1.VersionCheckSpec{Schedule: f.schedule, TimeZone: f.timeZone, Jitter: v1alpha1.Duration(f.jitter)}
	if _, err := versioncheck.ParseSchedule(spec, time.Now()); err != nil {
		return versioncheck.Settings{}, err
	}
	optional := func(flag, value string) *string {
		if !given(flag) {
			return nil
		}
		return &value
	}
	s := versioncheck.Settings{
		URL: optional("url", f.url), Channel: optional("channel", f.channel),
		Schedule: optional("schedule", f.schedule), TimeZone: optional("time-zone", f.timeZone), Jitter: optional("jitter", f.jitter),
	}
	if given("url") { // another endpoint has other keys and channels
		s.Channel = &f.channel
	}
	if !given("url") && !given("key") {
		return s, nil
	}
	keys, err := f.readKeys()
	texts := []string{}
	for _, key := range keys {
		text, failed := envelope.MarshalKey(key)
		texts, err = append(texts, string(text)), cmp.Or(err, failed)
	}
	s.PublicKeys = &texts
	return s, err
}

func (a *app) enable(command *cobra.Command, f enableFlags) error {
	settings, err := f.settings(command.Flags().Changed)
	if err != nil {
		return err
	}
	cluster, err := a.connect()
	if err != nil {
		return err
	}
	check, err := cluster.Enable(command.Context(), settings)
	if err != nil {
		return err
	}
	s := check.Spec
	fmt.Fprintf(a.stdout, `The version check is on. Slipway's operator asks %s on the schedule %q (%s), give or take %s.
See the result:  kubectl get versionchecks
Get a notice:    kubectl check-version shell --help
Switch it off:   kubectl check-version disable
`, source.Display(s.URL), s.Schedule, cmp.Or(s.TimeZone, "UTC"), s.Jitter)
	a.notices.Expire(cluster.Address)
	return nil
}

func (a *app) disableCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "disable",
		Short: "Stop the cluster's scheduled checks, and their notices",
		Long:  "Suspend every VersionCheck of the cluster. Their settings stay.",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			cluster, err := a.connect()
			if err == nil {
				err = cluster.Disable(command.Context())
			}
			if err != nil {
				return err
			}
			fmt.Fprintln(a.stdout, "The version check is off. `kubectl check-version enable` switches it on.")
			a.notices.Expire(cluster.Address)
			_ = a.notices.Refresh(command.Context(), cluster, "", time.Now()) // to drop a pending notice
			return nil
		},
	}
}
