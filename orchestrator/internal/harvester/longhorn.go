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
			Namespace string `json:"namespace"`
			PVCName   string `json:"pvcName"`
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
