package cairn

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

const reportTimeout = 5 * time.Second

// reportLoop tells the server of each new checkpoint, and of a change in health. The
// server reads the log itself, so a report that fails loses nothing.
func (p *Pod) reportLoop(ctx context.Context) {
	var told Health
	news := func(c condition) bool {
		return c.Checkpoint != told.Checkpoint || c.Degraded != told.Degraded || c.Fenced != told.Fenced
	}
	for p.await(ctx, news) && ctx.Err() == nil {
		told = p.Health()
		p.report(ctx, told)
	}
}

func (p *Pod) report(ctx context.Context, health Health) {
	began := time.Now()
	err := p.post(ctx, health)
	if p.options.Observe(WorkReport, time.Since(began), err); err != nil && ctx.Err() == nil {
		p.log.Warn("the server did not take a report", "cause", err.Error())
	}
}

func (p *Pod) post(ctx context.Context, health Health) error {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	body, err := json.Marshal(health)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.w.options.Server+"/api/internal/projects/"+p.w.Name()+"/checkpoints/record", bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Authorization", "Bearer "+p.w.options.Token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %s", response.Status)
	}
	return nil
}
