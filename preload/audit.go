package preload

import (
	"github.com/opencontainers/go-digest"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// Audit lists the wanted images that a node lacks or holds incomplete. An image that the
// repo cannot serve has no known ID, so any whole image of its name passes.
func Audit(wanted Wanted, inv Inventory) api.AuditResult {
	result := api.AuditResult{Faults: []api.AuditFault{}}
	check := func(name string, id digest.Digest) {
		result.Checked++
		if state, detail := inv.state(name, id); state != api.ImagePresent {
			result.Faults = append(result.Faults, api.AuditFault{Name: name, State: state, Detail: detail})
		}
	}
	for _, image := range wanted.Images {
		check(image.Name, image.ID)
	}
	for _, image := range wanted.Unavailable {
		check(image.Name, "")
	}
	return result
}
