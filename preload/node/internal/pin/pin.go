// Package pin has the rules for the labels that protect an image from the kubelet's garbage
// collection. The kubelet reads only CRI's label; ours and RKE2's record who set it.
package pin

// OurLabel marks a pin that we set.
const OurLabel = "upgrade-repo.harvesterhci.io/pinned"

const (
	criLabel  = "io.cri-containerd.pinned"
	rke2Label = "io.cattle.rke2.pinned"
	pinned    = "pinned"
)

// Holds reports whether the kubelet will leave an image with these labels alone.
func Holds(labels map[string]string) bool { return labels[criLabel] == pinned }

// IsOurs reports whether the labels carry our mark, whether or not the pin still holds.
func IsOurs(labels map[string]string) bool { return labels[OurLabel] != "" }

// ByOthers reports whether an image with these labels is pinned by anyone but us.
func ByOthers(labels map[string]string) bool {
	return labels[rke2Label] != "" || labels[criLabel] == pinned && labels[OurLabel] == ""
}

// Add returns the label changes that pin an image, or nil if none are needed. A pin of an
// unknown owner does not get our label, because releasing our pin would then release theirs.
func Add(labels map[string]string) map[string]string {
	if labels[criLabel] == pinned && (labels[OurLabel] != "" || labels[rke2Label] == "") {
		return nil
	}
	return map[string]string{criLabel: pinned, OurLabel: pinned}
}

// Release returns the label changes that remove our pin and leave anyone else's in place.
// An empty value removes a label.
func Release(labels map[string]string) map[string]string {
	if ByOthers(labels) {
		return map[string]string{OurLabel: ""}
	}
	return map[string]string{OurLabel: "", criLabel: ""}
}
