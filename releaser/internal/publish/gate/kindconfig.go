package gate

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"

	"github.com/slipway/slipway/releaser/internal/publish/config"
	"github.com/slipway/slipway/releaser/internal/textfile"
)

// MaxKindConfigSize is the largest kind configuration that is read.
const MaxKindConfigSize = 1 << 20

const kindAPIVersion = "kind.x-k8s.io/v1alpha4"

// hostsDir is where containerd looks for mirrors. Version 2 does so by default; version 1 needs hostsPatch.
const (
	hostsDir   = "/etc/containerd/certs.d"
	hostsPatch = "[plugins.\"io.containerd.grpc.v1.cri\".registry]\nconfig_path = \"" + hostsDir + "\"\n"
)

// burstPatch spares the controller manager the five seconds for which its own rate limit holds it back
// as it starts. The limit on its steady rate stays. Kind converts the patch for every version of kubeadm.
const burstPatch = `{kind: ClusterConfiguration, controllerManager: {extraArgs: {kube-api-burst: "300"}}}`

// kindConfigs returns a configuration for each of gate.kind.images. An override replaces them all.
func kindConfigs(cfg *config.Config, source, override string, images []candidateImage) (kinds []*v1alpha4.Cluster, err error) {
	choices := cfg.Gate.Kind.Images
	if override != "" || len(choices) == 0 {
		choices = []string{override}
	}
	for _, choice := range choices {
		kind, err := kindConfig(cfg, source, choice, images)
		if err != nil {
			return nil, err
		}
		kinds = append(kinds, kind)
	}
	return kinds, nil
}

// kindConfig returns the project's kind configuration, or a single node, made
// ready for the mirror. The node image is the first of override, gate.kind.image,
// the node's own and kind's default.
func kindConfig(cfg *config.Config, source, override string, images []candidateImage) (*v1alpha4.Cluster, error) {
	kind := &v1alpha4.Cluster{TypeMeta: v1alpha4.TypeMeta{Kind: "Cluster", APIVersion: kindAPIVersion}}
	if file := cfg.Gate.Kind.Config; file != "" {
		var err error
		if kind, err = readKindConfig(source, file); err == nil {
			err = checkMirrorFits(kind, images)
		}
		if err != nil {
			return nil, cfg.Errorf("gate.kind.config", "%w", err)
		}
	}
	v1alpha4.SetDefaultsCluster(kind)
	kind.ContainerdConfigPatches = append(kind.ContainerdConfigPatches, hostsPatch)
	kind.KubeadmConfigPatches = slices.Insert(kind.KubeadmConfigPatches, 0, burstPatch) // the project's own come later, and win
	for i := range kind.Nodes {
		node := &kind.Nodes[i]
		node.Image = cmp.Or(override, cfg.Gate.Kind.Image, node.Image)
		for j, mount := range node.ExtraMounts {
			if !filepath.IsAbs(mount.HostPath) {
				node.ExtraMounts[j].HostPath = filepath.Join(source, mount.HostPath)
			}
		}
	}
	return kind, nil
}

func readKindConfig(source, file string) (*v1alpha4.Cluster, error) {
	data, err := textfile.ReadFile(filepath.Join(source, filepath.FromSlash(file)), MaxKindConfigSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the commit has no file %s\nCommit it, and name it relative to the repository's root.", file)
	}
	if err == nil {
		data, err = textfile.Decode(file, data)
	}
	if err != nil {
		return nil, err
	}
	var kind v1alpha4.Cluster
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	if err := decoder.Decode(&kind); err != nil && !errors.Is(err, io.EOF) {
		cause := strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "yaml: unmarshal errors:")), " ")
		return nil, fmt.Errorf("%s: %s\nMake it a file that `kind create cluster --config` accepts.", file, cause)
	}
	if kind.Kind != "Cluster" || kind.APIVersion != kindAPIVersion {
		return nil, fmt.Errorf("%s is not a kind configuration\nStart it with \"kind: Cluster\" and \"apiVersion: %s\".", file, kindAPIVersion)
	}
	return &kind, nil
}

var (
	oldStyleMirrors = regexp.MustCompile(`(?m)^[^#\n]*registry\.(mirrors|configs\..*\.tls)`)
	configPath      = regexp.MustCompile(`(?m)^\s*config_path\s*=\s*["']([^"']*)`)
)

// checkMirrorFits refuses settings that the mirror would break, or that would break it.
func checkMirrorFits(kind *v1alpha4.Cluster, images []candidateImage) error {
	const fix = "Mount a hosts.toml for each other registry at " + hostsDir + "/<registry> with extraMounts."
	for _, patch := range kind.ContainerdConfigPatches {
		if oldStyleMirrors.MatchString(patch) {
			return errors.New("containerd cannot combine registry.mirrors or registry TLS settings with the gate's own mirror\n" + fix)
		}
		if found := configPath.FindStringSubmatch(patch); found != nil && path.Clean(found[1]) != hostsDir {
			return fmt.Errorf("config_path is %q, but the gate's mirror needs it to be %s\n%s", found[1], hostsDir, fix)
		}
	}
	for _, node := range kind.Nodes {
		for _, mount := range node.ExtraMounts {
			// Writing through such a mount would change the user's own file.
			covers := func(registry string) bool {
				return strings.HasPrefix(hostsFile(registry)+"/", path.Clean(mount.ContainerPath)+"/")
			}
			if slices.ContainsFunc(registries(images), covers) {
				return fmt.Errorf("the mount at %s covers a file that the gate's mirror must write\n%s", mount.ContainerPath, fix)
			}
		}
	}
	return nil
}

// nodeImages lists the different images of kind's nodes.
func nodeImages(kind *v1alpha4.Cluster) string {
	var images []string
	for _, node := range kind.Nodes {
		if !slices.Contains(images, node.Image) {
			images = append(images, node.Image)
		}
	}
	return strings.Join(images, ", ")
}
