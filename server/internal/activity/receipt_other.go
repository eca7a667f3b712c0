//go:build !linux

package activity

import "net"

func readReceipt(*net.TCPConn) (got receipt, known bool) { return receipt{}, false }
