"""Edit the schedule, add a callback, and drive the scheduler from your own loop."""

import dataclasses

import torchfa
from torchfa.samplers import Gibbs

sampler = torchfa.Sampler(torchfa.simulate(200, 30, 4, seed=0).data, warmup=200, draws=300, seed=0)

# Try a birth or death twice as often, and draw the noise rate only every other sweep.
steps = {step.name: step for step in sampler.schedule[-1].steps}
sampler.schedule.insert_after("birth or death", steps["birth or death"])
sampler.schedule.replace("noise rate", dataclasses.replace(steps["noise rate"], every=2))
print(sampler.schedule)


def report(state, sweep):
    if sweep.number % 100 == 0:
        print(f"sweep {sweep.number}: active columns {state['column_active'].sum(1).tolist()}")


for sweep in Gibbs(sampler.state, sampler.schedule):
    sampler.trace(sampler.state, sweep)
    report(sampler.state, sweep)

print(sampler.posterior().summary())
