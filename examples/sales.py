"""Write the made-up customers that the manual's examples read, into the current folder.

sales.csv is to learn from. new.csv has later customers, and answers.csv says which of them bought.
It needs only Python.
"""

import csv
import math
import random

PULL = {"email": 0.8, "search": 0.0, "social": -0.7, "shop": 1.2}
COLUMNS = ["customer_id", "age", "region", "channel", "visits", "basket", "bought"]


def customer(number, chance):
    age, visits = chance.randint(18, 80), int(chance.expovariate(0.25))
    region, channel = chance.choice(["north", "south", "east", "west"]), chance.choice(list(PULL))
    basket = round(chance.lognormvariate(3.5, 0.7), 2)
    log_odds = PULL[channel] + 0.45 * min(visits, 8) - ((age - 42) / 16) ** 2 - basket / 90
    bought = chance.random() < 1 / (1 + math.exp(-log_odds))
    told_age = age if chance.random() > 0.05 else None
    return [f"C{number:04}", told_age, region, channel, visits, basket, "yes" if bought else "no"]


def write(name, rows):
    with open(name, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    print(f"{name}: {len(rows) - 1} rows")


chance = random.Random(0)
customers = [customer(number, chance) for number in range(1, 701)]
write("sales.csv", [COLUMNS, *customers[:500]])
write("answers.csv", [COLUMNS, *customers[500:]])
write("new.csv", [row[:-1] for row in [COLUMNS, *customers[500:]]])
