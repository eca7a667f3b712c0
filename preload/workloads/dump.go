package workloads

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/textfile"
)

// ErrNoWorkloads marks a file from which nothing can be learnt about any workload.
var ErrNoWorkloads = errors.New("the file holds no workload")

// imagelessKinds are workloads even if they name no image.
var imagelessKinds = []string{"VirtualMachine", "VirtualMachineInstance", "ReplicaSet"}

// Read returns the workloads in the output of `kubectl get -o json` or `-o yaml`, or in manifests.
// Objects that could not be understood are among them, with a Problem; see RequireUnderstood.
// A file with nothing else is ErrNoWorkloads.
func Read(r io.Reader) ([]Workload, error) {
	text, err := textfile.Read(r, maxDumpSize)
	if err != nil {
		return nil, err
	}
	d := dump{images: map[string]bool{}}
	if err := eachDocument(text, d.addDocument); errors.Is(err, textfile.ErrTooLarge) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("%w; save the whole output of 'kubectl get' as JSON or YAML, or that of 'helm template'", err)
	}
	found := d.workloads
	if slices.ContainsFunc(found, func(w Workload) bool { return len(w.Images) > 0 || w.Problem == "" }) {
		return found, nil
	}
	if err := RequireUnderstood(found); err != nil {
		return nil, fmt.Errorf("%w that can be read; %w", ErrNoWorkloads, err)
	}
	return nil, fmt.Errorf("%w; save the output of 'kubectl get deploy,sts,ds,cronjob,pod,vm -A -o json'", ErrNoWorkloads)
}

// dump collects the workloads of one file.
type dump struct {
	workloads []Workload
	// images holds each name once, and uses counts them in all workloads.
	images map[string]bool
	uses   int
}

func (d *dump) add(w Workload) error {
	d.workloads, d.uses = append(d.workloads, w), d.uses+len(w.Images)
	for _, image := range w.Images {
		d.images[image] = true
	}
	if len(d.workloads) > maxObjects {
		return errTooMany
	}
	if len(d.images) > maxImages || d.uses > maxImageUses {
		return errTooManyImages
	}
	return nil
}

func (d *dump) addDocument(doc document) error {
	var ownItems []any
	var ownValues valueCount
	check := ownValues.add
	if doc.isList() {
		check, d.workloads = checkObject, slices.Grow(d.workloads, len(doc.items))
	}
	for _, each := range doc.items {
		if err := check(each.text); err != nil {
			return err
		}
		item, err := doc.decode(each)
		if err != nil {
			return err
		}
		if !doc.isList() {
			ownItems = append(ownItems, item)
			doc.object["items"] = ownItems
		} else if err := d.addItem(doc.object, item); err != nil {
			return err
		}
	}
	return d.addObject(doc.object)
}

func (d *dump) addItem(list object, value any) error {
	item, ok := asObject(value)
	if !ok {
		return d.add(Workload{Kind: list.text("kind"), Problem: "one of its items is not an object"})
	}
	// The API server leaves these off the items of a typed list, such as a PodList.
	if kind := strings.TrimSuffix(list.text("kind"), "List"); item.text("kind") == "" && kind != "" {
		item["kind"], item["apiVersion"] = kind, list["apiVersion"]
	}
	if item.text("kind") == "" {
		return d.add(Workload{Kind: list.text("kind"), Problem: `one of its items has no "kind"`})
	}
	return d.addObject(item)
}

func (d *dump) addObject(o object) error {
	kind := o.text("kind")
	if kind == "Status" && o.text("status") == "Failure" {
		return fmt.Errorf("it is an error of the API server: %.200q", o.text("message"))
	}
	if o.isList() {
		return d.addList(o)
	}
	w, mayBeImageless := newWorkload(o), slices.Contains(imagelessKinds, kind)
	if mayBeImageless && o["spec"] == nil {
		w.Problem = "it has no spec, so it may be cut short"
	}
	if len(w.Images) > 0 || w.Problem != "" || mayBeImageless {
		return d.add(w)
	}
	return nil
}

func (d *dump) addList(list object) error {
	items, isList := list["items"].([]any)
	switch {
	case list["items"] != nil && !isList:
		return d.add(Workload{Kind: list.text("kind"), Problem: "items is not a list"})
	case list.child("metadata").text("continue") != "":
		if err := d.add(Workload{Kind: list.text("kind"), Problem: "it is only one page of a longer list"}); err != nil {
			return err
		}
	}
	for _, item := range items {
		if err := d.addItem(list, item); err != nil {
			return err
		}
	}
	return nil
}
