package inject

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// maxGrowth is how much all patches together may add to a pod. etcd holds 1.5 MiB.
const maxGrowth = 1 << 20

// An operation is one of RFC 6902.
type operation struct {
	op         string
	path, from []segment
	value      any
}

// A draft is a pod with a part of a patch applied.
type draft struct {
	pod Object
	// room is what is left of maxGrowth.
	room int
	// edits counts this patch's changes, and marks are what shows them.
	edits int
	marks []mark
}

func (d draft) applyAll(ctx context.Context, operations []operation) (draft, error) {
	ctx, cancel := context.WithTimeout(ctx, maxTime)
	defer cancel()
	before := d.pod
	for i, o := range operations {
		if ctx.Err() != nil {
			return d, errLate
		}
		if err := d.apply(o); err != nil {
			return d, fmt.Errorf("operation %d, %s %s: %w", i+1, o.op, formatPath(o.path), err)
		}
	}
	return d, checkPod(before, d.pod)
}

func (d *draft) apply(o operation) error {
	switch o.op {
	case "add":
		return d.put(o.path, insert, o.value)
	case "replace":
		return d.put(o.path, overwrite, o.value)
	case "remove":
		return d.remove(o.path)
	case "test":
		_, found, err := locate(d.pod, o.path, false)
		if err == nil && !equal(found, o.value) {
			err = errors.New("the pod has another value")
		}
		return err
	}
	_, value, err := locate(d.pod, o.from, false)
	if err == nil && o.op == "move" {
		if strings.HasPrefix(formatPath(o.path), formatPath(o.from)+"/") {
			return errors.New("a value cannot move into itself")
		}
		err = d.remove(o.from)
	}
	if err != nil {
		return err
	}
	return d.put(o.path, insert, value)
}

func (d *draft) put(path []segment, e edit, value any) error {
	steps, _, err := locate(d.pod, path, e == insert)
	if err != nil {
		return err
	}
	d.room -= size(value)
	for _, s := range steps {
		d.room -= len(s.key)
	}
	if d.room < 0 {
		return fmt.Errorf("the patches add more than %d MiB to the pod", maxGrowth>>20)
	}
	if err := checkType(steps, value); err != nil {
		return err
	}
	d.pod, d.marks = edited(d.pod, steps, e, value).(Object), appendMarks(d.marks, steps, value, false)
	d.edits++
	return nil
}

func (d *draft) remove(path []segment) error {
	steps, old, err := locate(d.pod, path, false)
	if err != nil {
		return err
	}
	d.pod, d.marks = edited(d.pod, steps, erase, nil).(Object), appendMarks(d.marks, steps, old, true)
	d.edits++
	return nil
}

// checkPod finds the other ways in which a patch commonly makes the API server refuse a pod.
func checkPod(before, after Object) error {
	for _, path := range [][]string{{"apiVersion"}, {"kind"}, {"metadata", "name"}, {"metadata", "generateName"}, {"metadata", "namespace"}} {
		if !equal(dig(before, path...), dig(after, path...)) {
			return fmt.Errorf("the patch changes %s\nA patch cannot make another object of the pod.", strings.Join(path, "."))
		}
	}
	for _, lists := range [][]string{{"initContainers", "containers"}, {"volumes"}} {
		if name := repeatedName(after, lists); name != "" && repeatedName(before, lists) == "" {
			return fmt.Errorf("the pod would have two %s named %.80q\nRename one, or have the template look first with named.", lists[len(lists)-1], name)
		}
	}
	return nil
}

func repeatedName(pod Object, lists []string) string {
	seen := map[string]bool{}
	for _, key := range lists {
		list, _ := dig(pod, "spec", key).([]any)
		for _, item := range list {
			name := nameOf(item)
			if name != "" && seen[name] {
				return name
			}
			seen[name] = true
		}
	}
	return ""
}
