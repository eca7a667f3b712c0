package harvester

// Volume is a Longhorn volume.
type Volume struct {
	Object `json:",inline"`
	Spec   struct {
		NumberOfReplicas int `json:"numberOfReplicas"`
	} `json:"spec"`
	Status struct {
		State            string `json:"state"`
		Robustness       string `json:"robustness"`
		KubernetesStatus struct {
			Namespace string           `json:"namespace"`
			PVCName   string           `json:"pvcName"`
			Workloads []VolumeWorkload `json:"workloadsStatus"`
		} `json:"kubernetesStatus"`
	} `json:"status"`
}

// ClaimName returns "namespace/name" of the volume's PersistentVolumeClaim, or the volume's own
// name if it has no claim.
func (v Volume) ClaimName() string {
	if claim := v.Status.KubernetesStatus; claim.PVCName != "" {
		return claim.Namespace + "/" + claim.PVCName
	}
	return v.Name
}

// VolumeWorkload is a pod that uses a volume, or has used it.
type VolumeWorkload struct {
	PodStatus string `json:"podStatus"`
}

// LabelVolume names the volume to which a Longhorn replica belongs.
const LabelVolume = "longhornvolume"

// LonghornNode is Longhorn's record of a node and its disks.
type LonghornNode struct {
	Object `json:",inline"`
	Spec   struct {
		EvictionRequested bool `json:"evictionRequested"`
		Disks             map[string]struct {
			EvictionRequested bool `json:"evictionRequested"`
		} `json:"disks"`
	} `json:"spec"`
}

// BackingImage is the Longhorn image from which VMs' volumes start.
type BackingImage struct {
	Object `json:",inline"`
	Spec   struct {
		// MinCopies is nil before Harvester v1.4, whose Longhorn does not have the field.
		MinCopies *int `json:"minNumberOfCopies"`
	} `json:"spec"`
}

// IPPool is Whereabouts' record of the addresses in use in one range, such as the storage network's.
type IPPool struct {
	Object `json:",inline"`
	Spec   struct {
		Allocations map[string]struct{} `json:"allocations"`
	} `json:"spec"`
}
