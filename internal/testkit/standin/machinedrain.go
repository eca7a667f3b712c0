//go:build integration || bench || cluster

package standin

import (
	"context"
	"encoding/json"
	"slices"
)

// machineDrain stands in for Rancher's pkg/controllers/capr/machinedrain. It obeys the options in
// the Secret, and not the Cluster's, so a request stays until the hook that it names has answered.
type machineDrain struct {
	nodes Nodes
	node  string
	last  bool
	// annotations are those of the node's machine-plan Secret.
	annotations map[string]string
}

// advance does the next step of the handshake, and reports whether it changed the annotations.
func (d machineDrain) advance(ctx context.Context) (changed bool, err error) {
	token := d.annotations[drainOptionsKey]
	var options DrainOptions
	if err := json.Unmarshal([]byte(token), &options); err != nil {
		return false, err
	}
	// A hook is answered when its annotation equals the token byte for byte.
	unanswered := func(hook Hook) bool { return d.annotations[hook.Annotation] != token }

	switch {
	case d.annotations[preDrainKey] != token:
		d.annotations[preDrainKey] = token
		return true, d.nodes.Cordon(ctx, d.node)
	case slices.ContainsFunc(options.PreDrainHooks, unanswered):
		return false, nil
	case d.annotations[drainDoneKey] != token:
		return d.drain(ctx, options, token), nil
	case d.annotations[postDrainKey] != token:
		d.annotations[postDrainKey] = token
		return true, nil
	case slices.ContainsFunc(options.PostDrainHooks, unanswered):
		return false, nil
	}
	for _, key := range []string{drainOptionsKey, preDrainKey, drainDoneKey, uncordonKey, postDrainKey} {
		delete(d.annotations, key)
	}
	for _, hook := range slices.Concat(options.PreDrainHooks, options.PostDrainHooks) {
		delete(d.annotations, hook.Annotation)
	}
	return d.nodes.Uncordon(ctx, d.node, d.last)
}

func (d machineDrain) drain(ctx context.Context, options DrainOptions, token string) (changed bool) {
	if failure := d.nodes.Drain(ctx, d.node, options); failure != nil {
		changed = d.annotations[drainErrorKey] != failure.Error()
		d.annotations[drainErrorKey] = failure.Error()
		return changed
	}
	delete(d.annotations, drainErrorKey)
	d.annotations[drainDoneKey] = token
	return true
}
