//go:build e2e

package cluster

import (
	"flag"
	"log"
	"os"
	"testing"

	"github.com/slipway/slipway/tools/testbed"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them can run than there are cores. -parallel still overrides this.
	if err := flag.Set("test.parallel", "16"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

func TestClusterCommands(t *testing.T) {
	c := &cluster{binary: os.Getenv("SLIPWAY_BINARY")}
	if c.binary == "" {
		c.binary = t.TempDir() + "/slipway"
		testbed.Run(t, "go", "build", "-ldflags=-s -w", "-o", c.binary, "../../cmd/slipway")
	}
	c.ControlPlane = testbed.StartControlPlane(t)
	c.StartControllers(t, "garbagecollector", "serviceaccount", "deployment", "replicaset", "statefulset", "job", "pvc-protection")
	c.SimulateKubelet(t)

	// A scenario's name is also that of its product and namespace.
	for name, scenario := range map[string]func(*world){
		"lost-records-sick-pod":  lostRecordsWithSickPod,
		"lost-records":           lostRecordsAreRepaired,
		"lost-records-and-state": lostRecordsAndState,
		"old-state":              helmRecordsWinOverOldState,
		"foreign-object":         adviceForForeignObjectWorks,
		"left-by-flux":           releaseLeftByFlux,

		"renamed-statefulset": failedUpgradeKeepsData,
		"uninstall":           uninstallKeepsClaims,
		"claim-and-password":  claimAndPasswordStayTogether,

		"foreign-crd":        foreignCRDIsLeftAlone,
		"renamed-crd-field":  renamedCRDFieldIsRefused,
		"conversion-webhook": objectsOutliveConversionWebhook,
		"helm-rollback":      helmRollbackKeepsCRD,
		"crd-from-hook":      crdFromHook,

		"rollback-unready-pod":  rollbackWithUnreadyPod,
		"rollback-failing-test": rollbackWithFailingTest,
		"halt-then-rollback":    haltedUpgradeIsRolledBack,
		"halt-then-retry":       haltedUpgradeIsRetried,

		"stalled-resource":       stalledResourceIsUnhealthy,
		"unavailable-apiservice": unavailableAPIServiceFailsUpgrade,
		"registry-outage":        registryOutageIsWaitedFor,
		"late-crash-of-need":     lateCrashOfNeedFailsUpgrade,
		"late-crash-before-hook": hookWaitsForSteadyNeed,
		"late-crash-ends-watch":  lateCrashEndsWatchOfDependent,
		"late-crash-before-undo": rollbackHookWaitsForSteadyNeed,

		"udp-beside-tcp": udpBesideTCP,
		"numbers":        numbersRenderAsInHelm,
		"drift":          driftIsReportedAndRepaired,
		"dry-run":        dryRunShowsHookAndHandEdit,
		"autoscaler":     autoscalerKeepsReplicas,
		"lost-value":     lostValueIsRefused,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(c.newWorld(t, name))
		})
	}
	t.Run("sequences", func(t *testing.T) {
		t.Parallel()
		runSequences(t, c)
	})
}
