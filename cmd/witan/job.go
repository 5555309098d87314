package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/witan-fhe/witan/internal/api"
	"github.com/witan-fhe/witan/internal/report"
	"github.com/witan-fhe/witan/jobs"
	"github.com/witan-fhe/witan/party"
)

func (a *app) jobCommand() *cobra.Command {
	return parent("job", "Submit, review and approve jobs, and fetch their results",
		a.submitCommand(), a.listCommand(), a.showCommand(), a.approveCommand(), a.rejectCommand(), a.resultCommand())
}

// dataFlags say where a party's data is.
type dataFlags struct {
	jobs.Source
	none bool
}

func (d *dataFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&d.Path, "data", "", "this party's CSV, TSV, xlsx or npy `file`; it must stay as it is until the job ends")
	flags.StringVar(&d.Sheet, "sheet", "", "the workbook's `sheet`, if it has several")
	flags.StringVar(&d.Decimal, "decimal", "", "the decimal `mark`, point or comma, if the numbers leave it open")
	flags.Float64Var(&d.Weight, "weight", 0, "this party's weight in a vector_mean (default 1)")
	flags.BoolVar(&d.none, "no-data", false, "agree to the job, but contribute no data")
	cmd.MarkFlagsMutuallyExclusive("data", "no-data")
}

// source insists on a choice, since a forgotten flag would silently leave a party's records out.
func (d *dataFlags) source() (source *jobs.Source, err error) {
	switch {
	case d.none:
		return nil, nil
	case d.Path == "":
		return nil, cannotStart(withHint(errors.New("this party's data is not named"),
			"name it with --data FILE, or say with --no-data that this party contributes none"))
	}
	d.Path, err = filepath.Abs(d.Path)
	return &d.Source, err
}

// arrival is how long a command gives news of a job to reach this node.
const arrival = 2 * time.Second

// withJob is withNode for a command whose argument is a job's id.
func (a *app) withJob(run func(cmd *cobra.Command, node *api.Client, job *party.JobStatus) error) runFunc {
	return a.withNode(func(cmd *cobra.Command, args []string, node *api.Client) error {
		waiting, cancel := context.WithTimeout(cmd.Context(), arrival)
		defer cancel()
		_ = node.AwaitJob(waiting, args[0]) // The next call says what is wrong.
		job, err := node.Job(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		return run(cmd, node, job)
	})
}

func (a *app) submitCommand() *cobra.Command {
	var data dataFlags
	cmd := &cobra.Command{
		Use:     "submit JOB_FILE",
		Short:   "Check this party's data, propose a job and print its id",
		Long:    "Check this party's data, propose a job and print its id. This counts as this party's approval.",
		Example: "  witan job submit job.yaml --data patients.csv",
		Args:    exactly("JOB_FILE"),
		RunE: a.withNode(func(cmd *cobra.Command, args []string, node *api.Client) error {
			job, err := jobs.Load(args[0])
			if err != nil {
				return err
			}
			source, err := data.source()
			if err != nil {
				return err
			}
			approval, err := node.Submit(cmd.Context(), job, source)
			if err != nil {
				return err
			}
			return a.printID(cmd, approval.ID, approval, func(p *printer) {
				summarize(p, approval)
				p.line("Submitted %s. The others review the id below with 'witan job show'.", job.Name)
			})
		}),
	}
	data.addTo(cmd)
	return cmd
}

func summarize(p *printer, approval *party.Approval) {
	if approval.Summary != nil {
		p.with(func(w io.Writer) error { return report.Summary(w, *approval.Summary) })
		p.line("")
	}
}

func (a *app) listCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the jobs that are under way, and the latest that have ended",
		Args:  cobra.NoArgs,
		RunE: a.withNode(func(cmd *cobra.Command, _ []string, node *api.Client) error {
			status, err := node.Status(cmd.Context())
			if err != nil {
				return err
			}
			return a.print(cmd, append([]party.JobStatus{}, status.Jobs...), func(p *printer) { listJobs(p, status.Jobs) })
		}),
	}
}

func (a *app) showCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "show JOB",
		Short: "Show what a job reads, what it would decrypt for whom, and its cost",
		Args:  exactly("JOB"),
		RunE: a.withJob(func(cmd *cobra.Command, node *api.Client, job *party.JobStatus) error {
			review, err := node.Show(cmd.Context(), job.ID)
			if err != nil {
				return err
			}
			return a.print(cmd, review, func(p *printer) { showReview(p, review) })
		}),
	}
}

func showReview(p *printer, r *party.Review) {
	p.row("id", r.ID)
	p.row("submitted", fmt.Sprintf("by %s, %s", r.Submitter, r.Submitted.Local().Format(timeLayout)))
	var approvers []string
	for _, vote := range r.Approved {
		approvers = append(approvers, vote.Party)
	}
	p.row("approved by", strings.Join(approvers, ", "))
	p.row("state", strings.TrimSuffix(r.State+": "+activity(r.JobStatus), ": "))
	p.line("")
	switch {
	case r.Plan != nil:
		var similar []report.Similar
		for _, s := range r.Similar {
			similar = append(similar, report.Similar{ID: s.ID, Name: s.Name, Reason: s.Reason})
		}
		p.with(func(w io.Writer) error { return report.Plan(w, r.Job, r.Plan, similar...) })
	case r.Job != nil:
		p.line("The job %s has no plan: %s", r.Job.Name, r.PlanError)
	case r.Kind == "rekey":
		p.line("This makes a new collective key. Jobs that are under way must be submitted again.")
	case r.Change != nil:
		p.line("This reshares the collective key. Confirm the new group's id by phone.")
		p.row("new group", r.Change.Group)
		if len(r.Change.Added) > 0 {
			p.row("joining", strings.Join(r.Change.Added, ", "))
		}
		if len(r.Change.Removed) > 0 {
			p.row("leaving", strings.Join(r.Change.Removed, ", "))
		}
		groupView{Members: r.Change.Members, Threshold: r.Change.Threshold, Combiner: r.Change.Combiner}.describe(p)
	}
}

func (a *app) approveCommand() *cobra.Command {
	var data dataFlags
	var dryRun bool
	cmd := &cobra.Command{
		Use:     "approve JOB",
		Short:   "Check this party's data, and agree to a job",
		Example: "  witan job approve JOB --data patients.csv",
		Args:    exactly("JOB"),
		RunE: a.withJob(func(cmd *cobra.Command, node *api.Client, job *party.JobStatus) error {
			data.none = data.none || job.Kind != "job" && data.Path == ""
			source, err := data.source()
			if err != nil {
				return err
			}
			approve, verdict := node.Approve, "Approved %s."
			if dryRun {
				approve, verdict = rehearse(node), "The data suits %s. Nothing was approved."
			}
			approval, err := approve(cmd.Context(), job.ID, source)
			if err != nil {
				return err
			}
			return a.print(cmd, approval, func(p *printer) {
				summarize(p, approval)
				p.line(verdict, job.Name)
			})
		}),
	}
	data.addTo(cmd)
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only check the data and show this party's own summary of it")
	return cmd
}

// rehearse returns a stand-in for Approve that checks the data here, and tells nobody.
func rehearse(node *api.Client) func(context.Context, string, *jobs.Source) (*party.Approval, error) {
	return func(ctx context.Context, id string, source *jobs.Source) (*party.Approval, error) {
		review, err := node.Show(ctx, id)
		if err != nil || source == nil || review.Job == nil {
			return &party.Approval{ID: id}, err
		}
		data, err := jobs.Open(ctx, review.Job, *source)
		if err != nil {
			return nil, errors.New(jobs.Detail(err))
		}
		return &party.Approval{ID: id, Summary: &data.Summary}, nil
	}
}

func (a *app) rejectCommand() *cobra.Command {
	var reason string
	cmd := &cobra.Command{
		Use:   "reject JOB",
		Short: "Refuse a job, which ends it for all",
		Args:  exactly("JOB"),
		RunE: a.withJob(func(cmd *cobra.Command, node *api.Client, job *party.JobStatus) error {
			if err := node.Reject(cmd.Context(), job.ID, reason); err != nil {
				return err
			}
			return a.print(cmd, map[string]string{"id": job.ID}, func(p *printer) { p.line("Rejected %s.", job.Name) })
		}),
	}
	cmd.Flags().StringVar(&reason, "reason", "", "a `text` for the other parties to read")
	return cmd
}
