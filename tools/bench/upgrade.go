package bench

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/slipway/slipway/tools/testbed"
)

// upgrade has workloads that are ready at once, so what is measured is each tool's own work and waiting.
func upgrade(t *testing.T, repeats int) report {
	s, plane := newSlipway(t, usual(), "Slipway"), testbed.StartControlPlane(t)
	plane.SimulateWorkloads(t)
	ours, theirs := upgradeBoth(s, plane.Kubeconfig, repeats)
	return report{rows: []*row{ours, theirs}, targets: []target{ratioTarget("Wall time", wallTime, ours, theirs, 1)}}
}

// upgradeWithPods runs on kind. Slipway upgrades first, so it is the one that waits for the images.
func upgradeWithPods(t *testing.T, repeats int) report {
	const steadySeconds = 5
	s := newSlipway(t, project{Scale: 1, OnlyServers: true}, "Slipway")
	ours, theirs := upgradeBoth(s, testbed.StartCluster(t, &testbed.Registry{Host: s.Registry}).Kubeconfig, repeats)
	beyond := ours.median(wallTime) - theirs.median(wallTime)
	return report{rows: []*row{ours, theirs}, targets: []target{{"Wall time beyond Helm's", beyond, steadySeconds, "%.1f s"}}}
}

// upgradeBoth takes two installations in one cluster through the same releases.
func upgradeBoth(s *side, kubeconfig string, repeats int) (ours, theirs *row) {
	t := s.t
	var versions []string
	for i := range repeats + 1 {
		versions = append(versions, fmt.Sprint("1.0.", i))
		s.release("v" + versions[i])
	}
	s.env = append(s.env, "KUBECONFIG="+kubeconfig)

	slipway := func(verb, version string) [][]string {
		return [][]string{{"slipway", verb, "--namespace=slipway", "--version=v" + version, "--feed", s.Pages + "/feed.json", "--key", s.inHome("cosign.pub")}}
	}
	helm := func(verb, version string) (commands [][]string) {
		for _, c := range s.project.Charts() {
			commands = append(commands, []string{"helm", verb, c.Name, "oci://" + s.Registry + "/acme/charts/" + c.Name,
				"--namespace=helm", "--version=" + version, "--plain-http", "--wait"})
		}
		return commands
	}
	s.run("kubectl", "create", "namespace", "helm")
	must(t, s.measure(append(slipway("install", versions[0]), helm("install", versions[0])...)).err)

	theirs = &row{name: "Helm"}
	measure := func(into *row, namespace string, commands [][]string, version string) {
		measured := s.measure(commands)
		must(t, measured.err)
		into.add(measured)
		s.checkInstalled(namespace, version)
	}
	for _, version := range versions[1:] {
		measure(s.row, "slipway", slipway("upgrade", version), version)
		measure(theirs, "helm", helm("upgrade", version), version)
	}
	return s.row, theirs
}

// checkInstalled wants every Helm release deployed, and every Deployment on its image, at the version.
func (s *site) checkInstalled(namespace, version string) {
	releases := s.run("helm", "list", "--deployed", "--namespace", namespace, "--output=json")
	images := s.run("kubectl", "get", "deployments", "--namespace", namespace, "--output=jsonpath={..image}")
	for _, c := range s.project.Charts() {
		if !strings.Contains(releases, strconv.Quote(c.Name+"-"+version)) || c.Server != "" && !strings.Contains(images, c.Server+":v"+version+"@") {
			s.t.Fatalf("%s is not at %s in the namespace %s:\n%s\n%s", c.Name, version, namespace, releases, images)
		}
	}
}
