package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/slipway/slipway/releaser/internal/cluster/engine"
	"github.com/slipway/slipway/releaser/internal/cluster/install"
	"github.com/slipway/slipway/releaser/internal/cluster/state"
	"github.com/slipway/slipway/releaser/internal/cluster/versioncheck"
	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// A clusterStatus is the command's result. An error says why its list is empty.
type clusterStatus struct {
	Products      []productStatus `json:"products"`
	ProductsError string          `json:"productsError,omitempty"`
	Fleets        []fleetStatus   `json:"fleets"`
	FleetsError   string          `json:"fleetsError,omitempty"`
}

// A productStatus is what the cluster says of a product, and what its feed adds.
type productStatus struct {
	engine.Status
	// Drift lists what differs from the release. DriftError says why that is not known.
	Drift      []engine.Drift `json:"drift,omitempty"`
	DriftError string         `json:"driftError,omitempty"`

	versioncheck.Offer
	// FeedError says why the fields above are not known.
	FeedError string `json:"feedError,omitempty"`
	// FeedExpired is when the feed expired, if it has and that is accepted.
	FeedExpired time.Time `json:"feedExpired,omitzero"`

	// Installation is the one that manages the product. InstallationError says why that is not known.
	Installation      *installationStatus `json:"installation,omitempty"`
	InstallationError string              `json:"installationError,omitempty"`
}

func (a *app) statusCommand() *cobra.Command {
	var flags clusterFlags
	var offline bool
	command := &cobra.Command{
		Use:   "status [PACKAGE...]",
		Short: "Show what is installed on a cluster, its health, and what the feed offers",
		Long: `Show each product that Slipway installed on a cluster: its release, the health of
its packages, the objects and values that have drifted, and what its feed offers.
For each Fleet, show every cluster's wave, release and state. The cluster is not changed.`,
		Example: "  slipway status\n  slipway status core --output json",
		RunE: func(command *cobra.Command, args []string) error {
			return a.status(command.Context(), args, flags, offline)
		},
	}
	flags.register(command)
	command.Flags().BoolVar(&offline, "offline", false, "do not read the feed")
	return command
}

func (a *app) status(ctx context.Context, named []string, flags clusterFlags, offline bool) error {
	flags.dryRun = true
	p, err := a.productOnCluster(flags)
	if err != nil {
		return err
	}
	installed, err := listProducts(ctx, p, len(named) > 0 || flags.feed != "" || flags.product != "")
	// A hub may run no product itself, and whoever may read its Fleets may have no right to its Secrets.
	if err != nil && (len(named) > 0 || !errors.Is(err, engine.ErrNotInstalled) && !apierrors.IsForbidden(err)) {
		return err
	}
	fleets, fleetErr := listFleets(ctx, p)
	if err != nil && len(fleets) == 0 {
		return err
	}
	result, texts := clusterStatus{Products: []productStatus{}, Fleets: fleets}, []string{}
	if apierrors.IsForbidden(err) {
		result.ProductsError = textfile.FirstLine(err.Error())
		a.warnf("%s", result.ProductsError)
	}
	if fleetErr != nil {
		// Most who look after one product have no right to Fleets, and need not hear of them.
		if result.FleetsError = textfile.FirstLine(fleetErr.Error()); len(installed) == 0 || !apierrors.IsForbidden(fleetErr) {
			a.warnf("%s", result.FleetsError)
		}
	}
	for _, status := range installed {
		s := productStatus{Status: status, FeedError: "--offline is set"}
		if s.Packages, err = choosePackages(s.Packages, named); err != nil {
			return err
		}
		p.Engine.Name, p.Engine.Namespace = s.Product, s.Namespace
		if s.readDrift(ctx, p, named); !offline {
			s.readFeed(ctx, p)
		}
		s.readInstallation(ctx, p)
		if s.Operation != nil {
			s.Operation.Progress = nil // the Installation shows it
		}
		result.Products, texts = append(result.Products, s), append(texts, s.text())
	}
	for _, fleet := range fleets {
		texts = append(texts, fleet.text())
	}
	defer a.showNotice(flags)
	return a.print(result, cmp.Or(strings.Join(texts, "\n"), "Slipway has installed nothing here.\n"))
}

func listProducts(ctx context.Context, p install.Product, exactlyOne bool) ([]engine.Status, error) {
	if !exactlyOne {
		return p.List(ctx)
	}
	status, err := p.Status(ctx)
	if err != nil {
		return nil, err
	}
	return []engine.Status{status}, nil
}

// choosePackages returns the named packages, or all if none is named.
func choosePackages(installed []engine.PackageStatus, named []string) ([]engine.PackageStatus, error) {
	var names []string
	var chosen []engine.PackageStatus
	for _, pkg := range installed {
		if names = append(names, pkg.Name); len(named) == 0 || slices.Contains(named, pkg.Name) {
			chosen = append(chosen, pkg)
		}
	}
	for _, name := range named {
		if !slices.Contains(names, name) {
			return nil, fault.Invalid("package %q is not installed\nName one of these: %s.", name, strings.Join(names, ", "))
		}
	}
	return chosen, nil
}

func (s *productStatus) readDrift(ctx context.Context, p install.Product, named []string) {
	drift, err := p.Engine.Drift(ctx)
	s.Drift = slices.DeleteFunc(drift, func(d engine.Drift) bool { return len(named) > 0 && !slices.Contains(named, d.Package) })
	if err != nil {
		s.DriftError = textfile.FirstLine(err.Error())
	}
}

func (s *productStatus) readFeed(ctx context.Context, p install.Product) {
	f, err := p.ReadFeed(ctx)
	if err == nil && !p.Engine.Now().Before(f.Expires) {
		s.FeedExpired = f.Expires
	}
	if err == nil {
		s.Offer, err = versioncheck.OfferOf(f, s.Channel, s.Version)
	}
	if s.FeedError = ""; err != nil {
		s.FeedError = textfile.FirstLine(err.Error())
	}
}

func (s productStatus) text() string {
	var facts table
	facts.add("Product", s.Product+" in namespace "+s.Namespace)
	facts.add("Release", cmp.Or(s.Tag, "none")+" on channel "+cmp.Or(s.Channel, "none"))
	if s.Withdrawn != nil {
		facts.add("Withdrawn", s.Withdrawn.Reason)
	}
	facts.add("Available", s.offer())
	s.Installation.addTo(&facts)
	if s.Previous != "" {
		facts.add("Previous", s.Previous)
	}
	facts.add("Feed", s.FeedURL)
	if !s.FeedExpired.IsZero() {
		facts.add("Expired", "on "+s.FeedExpired.Format(time.DateOnly)+", which is accepted; the feed may not know of a withdrawal")
	} else if s.AcceptExpired {
		facts.add("Expiry", "would be accepted")
	}
	for _, m := range s.Mirrors {
		facts.add("Mirror", m.From+"="+m.To)
	}
	for _, failure := range s.Failed {
		label := "Rolled back"
		if op := s.Operation; op != nil && op.Tag == failure.Tag {
			label = "Failed"
		}
		facts.add(label, fmt.Sprintf("%s at %s: %s", failure.Tag, failure.Time.Format(time.RFC3339), textfile.FirstLine(failure.Reason)))
	}
	if label, text := s.activity(); label != "" {
		facts.add(label, text)
	}
	if s.Outdated {
		facts.add("Outdated", "this state is older than Helm's records; slipway repair rewrites it from them")
	}
	if s.DriftError != "" {
		facts.add("Drift", "unknown: "+s.DriftError)
	}
	packages := table{{"PACKAGE", "HELM RELEASE", "CHART", "REVISION", "HA", "HEALTH"}}
	for _, pkg := range s.Packages {
		health := "healthy"
		if !pkg.Healthy {
			health = "unhealthy: " + textfile.FirstLine(cmp.Or(pkg.Problem, pkg.Helm))
		}
		if pkg.Drifted {
			health += "; helm has changed its version"
		}
		packages.add(pkg.Name, pkg.String(), pkg.Chart+" "+pkg.Version, strconv.Itoa(pkg.Revision), strconv.FormatBool(pkg.HA), health)
	}
	text := facts.String() + "\n" + packages.String()
	if len(s.Drift) > 0 {
		text += "\nDrift, which slipway repair restores:\n"
	}
	for _, d := range s.Drift {
		text += "  " + d.String() + "\n"
	}
	return text
}

// activity describes the open step, or who holds the Lease.
func (s productStatus) activity() (label, text string) {
	switch op := s.Operation; {
	case op != nil && s.Holder != "":
		return "Under way", op.Step() + " by " + s.Holder
	case op != nil && op.Stage == state.StageApplied:
		return "Validating", op.Step() + " by " + op.Holder
	case op != nil && op.Stage == state.StageHalted:
		return "Halted", fmt.Sprintf("%s by %s: %s", op.Step(), op.Holder, textfile.FirstLine(op.Failure))
	case op != nil:
		return "Interrupted", fmt.Sprintf("%s by %s; run it again", op.Step(), op.Holder)
	case s.Holder != "":
		return "Locked", "by " + s.Holder
	}
	return "", ""
}

func (s productStatus) offer() string {
	if s.FeedError != "" {
		return "unknown: " + s.FeedError
	}
	text := cmp.Or(s.Available, "nothing newer")
	if s.Security {
		text += ", with a security fix"
	}
	if s.Irreversible {
		text += ", with an irreversible change"
	} else if s.Breaking {
		text += ", with a breaking change"
	}
	return text
}
