# The chart's appVersion is the image tag that every manifest names.
APP_VERSION := $(shell sed -n 's/^appVersion: //p' deploy/chart/Chart.yaml)
IMAGE ?= ghcr.io/harvester-upgrade-repo/upgrade-repo
TAG ?= $(APP_VERSION)
ARCHES ?= amd64 arm64
DESKTOPS ?= darwin-amd64 darwin-arm64 windows-amd64
DIST ?= dist
BUILD_FLAGS ?= -trimpath
HELM_FLAGS ?=

PLATFORMS = $(ARCHES:%=linux-%) $(DESKTOPS)
MKIMAGE = go run ./deploy/mkimage -dist '$(DIST)' -name '$(IMAGE):$(TAG)' -version '$(VERSION)'

.PHONY: test-cluster manifests image image-push chart release release-version install uninstall deploy undeploy FORCE

test-cluster: tools ## Upgrade real Kubernetes clusters on this machine (needs root and cgroup v1)
	@[ "$$(id -u)" = 0 ] || { echo 'test-cluster needs root: its nodes are namespaces of this machine' >&2; exit 1; }
	@[ -f /sys/fs/cgroup/memory/tasks ] || { echo 'test-cluster needs cgroup v1: boot with systemd.unified_cgroup_hierarchy=0' >&2; exit 1; }
	go test -tags cluster -count 1 -p 1 -parallel 3 -timeout 40m $(call packages-tagged,cluster)

manifests: ## Generate deploy/install from the chart
	deploy/generate.sh deploy/install

image: $(ARCHES:%=$(DIST)/build/linux-%) ## Build an image archive for each of ARCHES into dist/, without Docker
	$(MKIMAGE) $(ARCHES)

image-push: $(ARCHES:%=$(DIST)/build/linux-%) ## Also push them as IMAGE:TAG
	$(MKIMAGE) -push $(ARCHES)

chart: ## Package the chart into dist/
	helm package deploy/chart --destination '$(DIST)'

release: release-version $(PLATFORMS:%=$(DIST)/upgrade-repo-%.tar.gz) image chart ## Build all release files into dist/
	cp deploy/install/install.yaml deploy/manifests/*.yaml '$(DIST)'
	cd '$(DIST)' && sha256sum *.tar.gz *.tar *.tgz *.yaml >SHA256SUMS

# A tagged release whose manifests name another tag would install the wrong image.
release-version:
	@! echo '$(VERSION)' | grep -Eqx 'v[0-9]+\.[0-9]+\.[0-9]+(-rc[0-9.]+)?' || [ '$(VERSION)' = '$(APP_VERSION)' ] || \
		{ echo 'deploy/chart/Chart.yaml: appVersion is $(APP_VERSION), not $(VERSION); change it and run make manifests' >&2; exit 1; }

install: ## Install the UpgradePlan CRD into kubectl's cluster
	kubectl apply --server-side -f deploy/chart/crds

uninstall: ## Remove the CRD, and with it every UpgradePlan
	kubectl delete --ignore-not-found -f deploy/chart/crds

deploy: install ## Install or upgrade the manager, as IMAGE:TAG
	helm upgrade --install upgrade-repo deploy/chart --namespace harvester-system --wait \
		--set image.repository='$(IMAGE)' --set-string image.tag='$(TAG)' $(HELM_FLAGS)

undeploy: ## Remove the manager
	helm uninstall upgrade-repo --namespace harvester-system --wait

.PRECIOUS: $(DIST)/build/%
$(DIST)/build/%: FORCE
	GOOS=$(word 1,$(subst -, ,$*)) GOARCH=$(word 2,$(subst -, ,$*)) go build $(BUILD_FLAGS) -ldflags '$(LDFLAGS)' \
		-o '$@/' ./cmd/isotool $(if $(filter linux-%,$*),./cmd/upgrade-manager)

$(DIST)/upgrade-repo-%.tar.gz: $(DIST)/build/% FORCE
	cp LICENSE $(if $(filter linux-%,$*),deploy/systemd/upgrade-repo.service) '$<'
	cd '$<' && tar --owner 0 --group 0 -czf '$(abspath $@)' *
