// Has Go's runtime release its free memory, and then needs it again.
package main

import "runtime/debug"

var buffer []byte

func main() {
	for round := 0; round < 30; round++ {
		buffer = make([]byte, 1<<20)
		for at := 0; at < len(buffer); at += 4096 {
			buffer[at] = 1
		}
		buffer = nil
		debug.FreeOSMemory()
	}
}
