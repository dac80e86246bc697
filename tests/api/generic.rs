//! Other crates can pass the sealed traits on, with documented names alone.

use serrano::{Cx, Inputs, Isolated, Iteration, Objects, Space};

fn each<'env, S, R, Kind>(
    cx: Cx<'env>,
    space: S,
    body: impl Fn(S::Item) -> R + Send + Sync + 'env,
) -> impl Future<Output = ()> + Send
where
    S: Space + 'env,
    R: Iteration<Kind> + 'env,
{
    cx.forall(serrano::space::grain(space, 2), body)
}

#[test]
fn a_function_can_take_any_space_and_either_kind_of_body() {
    let mut numbers = [1, 2, 3];
    serrano::run(|cx| each(cx, &mut numbers, |n| *n *= 2));
    serrano::run(|cx| each(cx, &mut numbers, |n| async move { *n += 1 }));
    assert_eq!(numbers, [3, 5, 7]);
}

#[test]
fn a_function_can_take_any_inputs_and_keeps_no_borrow_of_them() {
    fn seven_after(inputs: impl Inputs<Wait: Send + 'static>) -> serrano::Handle<u8> {
        serrano::future_after(inputs, async { 7 })
    }
    let answer = serrano::run(async |_| {
        let (promise, input) = serrano::promise();
        let answer = seven_after(&input);
        drop(input);
        promise.put(());
        answer.await
    });
    assert_eq!(answer, 7);
}

#[test]
fn a_function_can_take_any_objects() {
    fn read<'a>(objects: impl Objects<'a>, one: &Isolated<u8>) -> impl Future<Output = u8> {
        serrano::isolated(objects, |section| *section.read(one))
    }
    let objects = [1, 2].map(Isolated::new);
    assert_eq!(serrano::run(|_| read(&objects, &objects[1])), 2);
}
