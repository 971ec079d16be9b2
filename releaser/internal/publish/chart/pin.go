package chart

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slipway/slipway/releaser/internal/fault"
	"github.com/slipway/slipway/releaser/internal/imageref"
	"github.com/slipway/slipway/releaser/internal/manifest"
	"github.com/slipway/slipway/releaser/internal/publish/config"
)

const allowInManifest = "If it is meant, list it in the manifest's allowImages."

// Pinning says which references [Packager.Pin] changes.
type Pinning struct {
	// AnyTag takes a repository of the release for its image whatever tag it has, as
	// `kustomize edit set image` does. Otherwise the tag must be the release's already.
	AnyTag bool
	// Aliases holds names of the release's images, by a repository or a whole reference that stands for one.
	Aliases map[string]string
	// Allowed lists references that are neither changed nor checked.
	Allowed []string
}

// Pin makes each reference to an image of the release in objects repository:tag@digest.
// It then refuses those that are broken or another release's, by the rules for charts.
func (p Packager) Pin(objects []manifest.Object, vars config.Vars, how Pinning) error {
	pin := pinner{Pinning: how, images: p.releaseImages(vars), used: map[string]bool{}}
	var problems []error
	for _, o := range objects {
		manifest.EditStrings(o, func(parent, key, value string) string {
			switch {
			case key == "image" && manifest.IsContainerList(parent):
				return pin.reference(splitReference(value))
			case parent == "labels", parent == "matchLabels", parent == "selector", key == "description" && manifest.IsCRD(o):
				return value
			}
			return pin.words(value)
		})
		problems = append(problems, pin.check(o)...)
	}
	for _, alias := range slices.Sorted(maps.Keys(how.Aliases)) {
		if !pin.used[alias] {
			problems = append(problems, fault.Invalid("images lists %s, and no object names that\nWrite it as the objects do, or remove it.", alias))
		}
	}
	if len(problems) == 0 && how.AnyTag {
		return pin.checkAnyIsOurs(objects)
	}
	return errors.Join(problems[:min(len(problems), maxFlaws)]...)
}

type pinner struct {
	Pinning
	images releaseImages
	used   map[string]bool // of the aliases
	pinned bool            // any reference was one to the release
}

// words pins the references in a text, such as a flag or a configuration file. A repository
// alone stays as it is, since its tag may be in another field.
func (p *pinner) words(text string) string {
	if !strings.ContainsAny(text, ":@") {
		return text
	}
	var out strings.Builder
	done := 0
	for at, ref := range imageref.Words(text) {
		// Outside a container, controller:8080 is an address, so a short alias counts only with its tag.
		isShortAlias := p.Aliases[ref.Repository] != "" && p.Aliases[ref.Text] == "" && !strings.Contains(ref.Repository, "/")
		if !ref.HasTag && !ref.HasDigest || isShortAlias {
			continue
		}
		out.WriteString(text[done:at] + p.reference(reference{Ref: ref}))
		done = at + len(ref.Text)
	}
	return out.String() + text[done:]
}

// reference returns ref pinned, or as it is if it does not clearly mean one of the images.
func (p *pinner) reference(ref reference) string {
	if slices.Contains(p.Allowed, ref.Text) {
		return ref.Text
	}
	pinTo := func(repository string, m releaseImage) string {
		p.pinned = true
		return repository + ":" + m.Tag + "@" + m.Digest
	}
	for _, alias := range []string{ref.Text, ref.Repository} {
		if i := slices.IndexFunc(p.images, func(m releaseImage) bool { return m.name == p.Aliases[alias] }); i >= 0 {
			p.used[alias] = true
			return pinTo(p.images[i].Repository, p.images[i])
		}
	}
	ours := slices.DeleteFunc(slices.Clone(p.images), func(m releaseImage) bool { return !slices.Contains(m.repositories, imageref.WithHost(ref.Repository)) })
	for _, m := range ours {
		if m.judgeVersion(ref) == nil || p.AnyTag && len(ours) == 1 {
			return pinTo(ref.Repository, m)
		}
	}
	return ref.Text
}

func (p *pinner) check(o manifest.Object) (problems []error) {
	text, err := manifest.Format(o)
	if err != nil {
		return []error{err}
	}
	reported := slices.Clone(p.Allowed)
	for _, ref := range findReferences(text, p.images.needles()) {
		if slices.Contains(reported, ref.Text) {
			continue
		}
		if problem := p.judge(ref); problem != "" {
			reported = append(reported, ref.Text)
			problems = append(problems, fault.Invalid("%s names %s", manifest.Name(o), strings.ReplaceAll(problem, unbuilt, "<digest>")))
		}
	}
	return problems
}

// judge returns a text that goes on from "names", or none.
func (p *pinner) judge(ref reference) string {
	if ref.field {
		if !ref.container || ref.Valid() {
			return ""
		}
		return fmt.Sprintf("the image %q, which is not an image reference\nA manifest is applied as it is, so make the image whole. %s", ref.Text, allowInManifest)
	}
	found := p.images.judge(ref)
	if found == nil {
		return ""
	}
	fix := found.fix
	if p.AnyTag {
		fix = fmt.Sprintf("Say which image it is, with images: {%q: %s} in the manifest.", ref.Text, found.image.name)
	}
	return fmt.Sprintf("image %s as %s, which %s\n%s %s", found.image.name, ref.Text, found.cause, fix, allowInManifest)
}

// checkAnyIsOurs refuses workloads of which none runs the release, as when they name a placeholder or a staging registry.
func (p *pinner) checkAnyIsOurs(objects []manifest.Object) error {
	others := slices.DeleteFunc(manifest.ContainerImages(objects...), func(image string) bool { return slices.Contains(p.Allowed, image) })
	if p.pinned || len(p.images) == 0 || len(others) == 0 {
		return nil
	}
	return fault.Invalid("it runs %s, and no image of this release\nSay which is the release's, with images: {%q: %s} in the manifest. %s",
		strings.Join(others, ", "), splitReference(others[0]).Repository, p.images[0].name, allowInManifest)
}
