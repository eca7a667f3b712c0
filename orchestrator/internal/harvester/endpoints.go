package harvester

import discoveryv1 "k8s.io/api/discovery/v1"

// ReadyAddresses lists the addresses in the slice that take traffic.
func ReadyAddresses(slice discoveryv1.EndpointSlice) []string {
	var addresses []string
	for _, endpoint := range slice.Endpoints {
		if ready := endpoint.Conditions.Ready; ready == nil || *ready {
			addresses = append(addresses, endpoint.Addresses...)
		}
	}
	return addresses
}
