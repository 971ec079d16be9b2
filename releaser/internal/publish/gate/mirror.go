package gate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/kind/pkg/cluster/nodes"
	kindexec "sigs.k8s.io/kind/pkg/exec"
)

// mirrorImages makes every node answer for images under their public names.
//
// Importing them, as `kind load` does, is not enough: imagePullPolicy Always
// asks a registry whatever the node holds. A registry in this process would be
// out of the nodes' reach under Docker Desktop, rootless podman or a remote
// daemon. So each node gets the images as files, and a read-only registry made
// of what every node image has: a systemd socket and a shell script. containerd
// asks it first and needs no credential for it.
func mirrorImages(ctx context.Context, k *kindCluster, images []candidateImage) error {
	all, err := k.provider.ListInternalNodes(k.name)
	if err != nil {
		return withOutput(err)
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, node := range all {
		group.Go(func() error {
			if err := mirrorOn(ctx, node, images); err != nil {
				return fmt.Errorf("copying images to node %s: %w", node, withOutput(err))
			}
			return nil
		})
	}
	return group.Wait()
}

func mirrorOn(ctx context.Context, node nodes.Node, images []candidateImage) error {
	machine, err := kindexec.Output(node.CommandContext(ctx, "uname", "-m"))
	if err != nil {
		return err
	}
	arch := goArch(strings.TrimSpace(string(machine)))
	if err := unpackOn(ctx, node, func(w io.Writer) error { return writeMirror(w, images, arch) }); err != nil {
		return err
	}
	// A unit that systemd has not met before needs no daemon-reload.
	if err := node.CommandContext(ctx, "systemctl", "start", mirrorUnit+".socket").Run(); err != nil {
		return err
	}
	// Fetching now serves imagePullPolicy Never, and shows that the mirror works.
	for _, ref := range nodeReferences(images, arch) {
		fetch := node.CommandContext(ctx, "ctr", "--namespace=k8s.io", "content", "fetch", "--hosts-dir="+hostsDir, ref)
		if err := fetch.Run(); err != nil {
			return err
		}
	}
	return nil
}

// unpackOn streams the tar archive that write produces into the node's root.
func unpackOn(ctx context.Context, node nodes.Node, write func(io.Writer) error) error {
	r, w := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := write(w)
		w.CloseWithError(err)
		written <- err
	}()
	err := node.CommandContext(ctx, "tar", "--extract", "--touch", "--file=-", "--directory=/").SetStdin(r).Run()
	r.Close()
	if writeErr := <-written; writeErr != nil && !errors.Is(writeErr, io.ErrClosedPipe) {
		return writeErr
	}
	return err
}

// nodeReferences lists the names under which the kubelet may look for the images that run on arch.
func nodeReferences(images []candidateImage, arch string) []string {
	var refs []string
	for _, image := range images {
		if !slices.ContainsFunc(image.platforms, func(p platformImage) bool { return p.runsOn(arch) }) {
			continue
		}
		for _, repo := range image.repositories {
			refs = append(refs, fmt.Sprintf("%s@%s", repo, image.index.Digest))
			if image.Tag != "" {
				refs = append(refs, fmt.Sprintf("%s:%s", repo, image.Tag))
			}
		}
	}
	return refs
}

func goArch(machine string) string {
	switch machine {
	case "x86_64":
		return "amd64"
	case "aarch64":
		return "arm64"
	}
	return machine
}
