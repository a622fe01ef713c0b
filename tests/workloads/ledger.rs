// As shop.cc: one of fifty accounts takes a wrong turn in an inlined function, and the program crashes of it later.
use std::ptr;

pub struct Rate {
    percent: i64,
}

pub struct Account {
    balance: i64,
    rate: *const Rate,
}

static LOW: Rate = Rate { percent: 1 };
static HIGH: Rate = Rate { percent: 3 };
static mut COUNTS: [u64; 3] = [0; 3];

#[inline(always)]
fn count(index: usize) {
    unsafe { ptr::write_volatile(&mut COUNTS[index], ptr::read_volatile(&COUNTS[index]) + 1) }
}

#[inline(always)]
fn pick_rate(flags: u32) -> *const Rate {
    if flags & 1 != 0 {
        count(0);
        if flags & 64 != 0 { // the wrong turn
            count(1); // only once
            return ptr::null();
        }
        return &HIGH;
    }
    &LOW
}

#[inline(never)]
pub fn open_account(flags: u32) -> Account {
    Account { balance: 1000, rate: pick_rate(flags) }
}

#[inline(always)]
fn interest(account: &Account) -> i64 {
    account.balance * unsafe { (*account.rate).percent } // the crash
}

#[inline(never)]
pub fn settle(accounts: &[Account]) -> i64 {
    let mut total = 0;
    for account in accounts {
        total += interest(account); // in settle
    }
    total
}

fn main() {
    let odd_one = 37 + std::env::args().count() as u32;
    let accounts: Vec<Account> = (1..=50).map(|i| open_account(if i == odd_one { 65 } else { i % 2 })).collect();
    let statements: usize = (0..2000).map(|i| format!("{}", i).len()).sum();
    println!("{}", settle(&accounts) + statements as i64);
}
