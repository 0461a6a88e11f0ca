// Package once memoizes work that several goroutines may ask for.
package once

import (
	"context"
	"errors"
	"sync"
)

// A Map loads the value of each key once. The zero Map is ready to use.
type Map[V any] struct {
	loaders sync.Map
}

// Get returns the result of the first load for a key. An error is kept too, unless it is a cancellation,
// which says nothing about the key.
func (m *Map[V]) Get(key string, load func() (V, error)) (V, error) {
	loader, _ := m.loaders.LoadOrStore(key, sync.OnceValues(load))
	value, err := loader.(func() (V, error))()
	if errors.Is(err, context.Canceled) {
		m.loaders.Delete(key)
	}
	return value, err
}
