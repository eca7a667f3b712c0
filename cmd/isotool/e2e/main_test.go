//go:build integration

// Package e2e tests the built isotool against real programs.
package e2e

import (
	"testing"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
