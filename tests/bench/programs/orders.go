// Encodes, decodes and ranks batches of orders in a pipeline of goroutines, for the given number of seconds.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"math/rand"
	"os"
	"sort"
	"sync"
	"time"
)

type order struct {
	Customer string
	Prices   []int
	Tags     map[string]string
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func produce(batches chan<- []byte, deadline time.Time) {
	defer close(batches)
	for time.Now().Before(deadline) {
		orders := make([]order, 50)
		for i := range orders {
			tags := map[string]string{"shop": fmt.Sprint(rand.Intn(20))}
			orders[i] = order{fmt.Sprintf("customer-%d", rand.Intn(5000)), rand.Perm(8), tags}
		}
		text, err := json.Marshal(orders)
		check(err)
		batches <- text
	}
}

func consume(batches <-chan []byte, done *sync.WaitGroup) {
	defer done.Done()
	latest := map[string]*order{}
	for text := range batches {
		var orders []*order
		check(json.Unmarshal(text, &orders))
		sort.Slice(orders, func(i, j int) bool { return orders[i].Customer < orders[j].Customer })
		for _, o := range orders {
			sort.Ints(o.Prices)
			latest[o.Customer] = o
		}
	}
}

func main() {
	duration, err := time.ParseDuration(os.Args[1] + "s")
	check(err)
	batches := make(chan []byte)
	var done sync.WaitGroup
	for i := 0; i < 8; i++ {
		done.Add(1)
		go consume(batches, &done)
	}
	produce(batches, time.Now().Add(duration))
	done.Wait()
}
