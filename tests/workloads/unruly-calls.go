// The same as unruly-calls.cc, in Go. Of each function, exactly one call that returns takes over 0.7 s.
package main

import (
	"fmt"
	"runtime"
	"time"
)

const (
	quick = iota
	leave
	slow
)

//go:noinline
func work(how int) int {
	if how == slow {
		time.Sleep(700 * time.Millisecond)
	}
	if how == leave {
		panic("bad request")
	}
	return 7
}

//go:noinline
func panics(how int) int {
	return work(how) + 1
}

// The slow call returns by way of recover.
//
//go:noinline
func recovers(how int) (result int) {
	defer func() {
		if recover() != nil {
			result = 2
		}
	}()
	return work(how) + work(leave)
}

//go:noinline
func descend(how, depth int) int {
	var room [100]int
	room[depth%100] = depth
	if depth == 0 {
		runtime.GC()
		return 0
	}
	return grows(quick, depth-1) + room[how]
}

// The stack moves many times during the slow call, which is the outermost.
//
//go:noinline
func grows(how, depth int) int {
	return descend(how, depth) + work(how)
}

//go:noinline
func call(function func(int) int, how int) (result int) {
	defer func() {
		if recover() != nil {
			result = -1
		}
	}()
	return function(how)
}

func exercise(function func(int) int, sum chan int) {
	early := call(function, quick) + call(function, leave)
	work(slow)
	sum <- early + call(function, quick) + call(function, slow)
}

func main() {
	var sums []chan int
	for _, function := range []func(int) int{panics, recovers, func(how int) int { return grows(how, 10+how/slow*500) }} {
		sums = append(sums, make(chan int))
		go exercise(function, sums[len(sums)-1])
	}
	for _, sum := range sums {
		fmt.Println(<-sum)
	}
}
