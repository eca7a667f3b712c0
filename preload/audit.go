package preload

import (
	"github.com/opencontainers/go-digest"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// Audit lists the wanted images that a node lacks or holds incomplete. An image that the
// repo cannot serve has no known ID, so any whole image of its name passes. An image that
// lacks only layers that are already unpacked can run, and is a warning.
func Audit(wanted Wanted, inv Inventory) api.AuditResult {
	result := api.AuditResult{
		Faults: []api.AuditFault{}, Warnings: []api.AuditFault{}, ByNameOnly: []string{},
		LostPins: []string{}, OutlivedPins: []string{}, MissingArchives: []string{}, DamagedArchives: []string{},
	}
	check := func(name string, id digest.Digest) {
		result.Checked++
		switch state, detail := inv.state(name, id); {
		case state == api.ImagePresent:
		case state == api.ImageIncomplete && inv.runsFromSnapshots(name):
			result.Warnings = append(result.Warnings, api.AuditFault{Name: name, State: state, Detail: detail + ", but it is unpacked and can run"})
		default:
			result.Faults = append(result.Faults, api.AuditFault{Name: name, State: state, Detail: detail})
		}
	}
	for _, image := range wanted.Images {
		check(image.Name, image.ID)
	}
	for _, image := range wanted.Unavailable {
		check(image.Name, "")
		result.ByNameOnly = append(result.ByNameOnly, image.Name)
	}
	return result
}

// runsFromSnapshots reports whether an image can run, by its name and by its ID, and has no damaged layer.
func (inv Inventory) runsFromSnapshots(name string) bool {
	runs := func(image NodeImage) bool { return inv.CanRun(image) && inv.countDamaged(image) == 0 }
	image := inv.Images[name]
	byID, named := inv.Images[image.ID.String()]
	return runs(image) && (!named || runs(byID))
}
