.PHONY: test-cluster
test-cluster: ## Run the cluster suite (needs root and cgroup v1)
	go test -tags cluster -p 1 -timeout 30m $$(git grep -l '^//go:build.*cluster' -- '*_test.go' | xargs dirname | sort -u | sed 's|^|./|')
