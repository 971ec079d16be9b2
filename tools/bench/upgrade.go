package bench

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/slipway/slipway/tools/testbed"
)

// upgrade takes two installations on one API server through the same releases.
// Workloads are ready at once, so what is measured is each tool's own work and waiting.
func upgrade(t *testing.T, repeats int) report {
	s := newSlipway(t, usual(), "Slipway")
	var versions []string
	for i := range repeats + 1 {
		versions = append(versions, fmt.Sprint("1.0.", i))
		s.release("v" + versions[i])
	}
	plane := testbed.StartControlPlane(t)
	plane.SimulateWorkloads(t)
	s.env = append(s.env, "KUBECONFIG="+plane.Kubeconfig)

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

	theirs := &row{name: "Helm"}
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
	return report{rows: []*row{s.row, theirs}, targets: []target{ratioTarget("Wall time", wallTime, s.row, theirs, 1)}}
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
