//go:build !linux

package activity

import "net"

func acknowledged(net.Conn) (total int64, known bool) { return 0, false }
