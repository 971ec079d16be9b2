//go:build e2e

package operator_test

import (
	"sync"
	"testing"

	"github.com/slipway/slipway/releaser/internal/cluster/operator/operatortest"
)

func TestMain(m *testing.M) { operatortest.Main(m) }

// A story is one case. It has a project, a namespace and an Installation of its own, all named as it is.
type story struct {
	name string
	run  func(*site)
}

// TestOperator runs the operator as a process against a real API server. No pod runs: the
// statuses of workloads are simulated. It has the least rights that its chart can give it.
func TestOperator(t *testing.T) {
	cluster := operatortest.StartCluster(t)
	cluster.Grant(t, "--set=rbac.clusterAdmin=false")
	cluster.Kubectl(t, "create", "serviceaccount", "installer", "--namespace="+operatortest.Namespace)
	cluster.Kubectl(t, "create", "clusterrolebinding", "installer", "--clusterrole=cluster-admin", "--serviceaccount="+operatortest.Namespace+":installer")
	w := world{cluster, cluster.StartOperator(t, "--default-service-account=installer")}

	t.Run("stories", func(t *testing.T) {
		w.tell(t, []story{
			{"sidecars", sidecarsFollow}, {"unmended", rollbackThatDoesNotMend}, {"life", lifeCycle}, {"failure", failedUpgrade},
			{"modes", modes}, {"marks", marks}, {"withdrawn", withdrawn}, {"pin", pinAndDowngrade}, {"adopt", adoption},
			{"secrets", valuesFromSecrets}, {"settings", failedSettings}, {"first", failedInstall}, {"feed", badFeeds},
			{"deletion", deletion}, {"tenant", impersonation}, {"wrong", wrongSpecs}, {"checks", validation}, {"hand", byHand},
			{"schema", schema}, {"closed", closedNetwork}, {"down", feedIsDown}, {"budget", heldByBudget}, {"stranded", rollbackWithUnreadyPod},
			{"records", recordsVanish}, {"stands", rollbackStands}, {"helm-back", helmRollbackStands}, {"unlisted", unlistedValues},
			{"watch", podsAreWatched}, {"drift", drift}, {"halt", halt}, {"migration", irreversible}, {"preview", preview},
			{"residue", undoNamesDifferences}, {"lost", lostValues},
		})
	})
	t.Run("killed", func(t *testing.T) { killedInEachPhase(t, w) })
	t.Run("notifications", func(t *testing.T) { notifications(t, w) })
	t.Run("limit", func(t *testing.T) { limitedAfterRestart(t, w) })
	t.Run("leader", func(t *testing.T) { leaderElection(t, w) })
}

type world struct {
	*operatortest.Cluster
	operator *operatortest.Operator
}

// tell runs many stories at once. They mostly wait, and t.Parallel would allow too few.
func (w world) tell(t *testing.T, stories []story) {
	var group sync.WaitGroup
	slots := make(chan struct{}, 10)
	for _, s := range stories {
		slots <- struct{}{}
		group.Go(func() {
			defer func() { <-slots }()
			t.Run(s.name, func(t *testing.T) { s.run(w.newSite(t, s.name)) })
		})
	}
	group.Wait()
}
